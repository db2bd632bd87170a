import os

import pytest
from hypothesis import HealthCheck, settings

from servers import running_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    with running_server("--device", "cpu") as running:
        yield running


@pytest.fixture(scope="session")
def server_url(server):
    return server.url


@pytest.fixture(scope="session")
def http(server_url):
    import httpx2

    with httpx2.Client(base_url=server_url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def session(server_url):
    """A new session, as the default one."""
    import opwire

    with opwire.connect(server_url, timeout=120) as opened:
        yield opened


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("OPWIRE_TESTS_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped, where no skip is allowed: {report.longrepr}"
    return report
