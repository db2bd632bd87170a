import pytest

import opwire_torch


@pytest.fixture(scope="module")
def device(server_url):
    yield opwire_torch.connect(server_url)
    opwire_torch.session().close()
