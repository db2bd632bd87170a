import pytest

import opwire


@pytest.fixture(scope="module")
def raw(server_url):
    from aten_commands import Raw  # brings torch

    with opwire.connect(server_url, timeout=120, default=False) as session:
        yield Raw(session)


@pytest.fixture
def _the_session_goes_on(raw):
    kept = raw.view([1, 2])
    yield
    assert raw.read(*raw.ask("neg", self=kept)) == [-1, -2]
