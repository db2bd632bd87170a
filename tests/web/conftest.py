import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from opwire_diffcheck.store import Cell, Example, Finding, Status, Store, Verdict
from servers import running_server

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """One for each module: while Playwright runs, `asyncio.run` fails in other tests."""
    path = os.environ.get("OPWIRE_CHROMIUM") or next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if path is None:
        pytest.skip("no Chromium: put one on PATH, or name it in OPWIRE_CHROMIUM")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Fails its test on a console error, or on a request to another host, which it never sends."""
    faults = []

    def refuse(route):
        faults.append(f"a request to {route.request.url}")
        route.abort()

    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield page
    assert faults == []


class Dashboard:
    """A dashboard process, and the means to put runs in its store."""

    def __init__(self, url, db, store):
        self.url, self.db, self.store = url, db, store

    def start_run(self, target="python:kernels", environment=None):
        return self.store.start_run(target, "quick", 0, environment or {}, planned_cases=100)

    def add_cell(self, run_id, op, dtype="float32", family="arithmetic", example=None, finding=None, **cases):
        """`cases` counts by verdict, and `known` ones. A cell that fails gets one finding."""
        known = cases.pop("known", 0)
        counts = {
            verdict: cases.get(verdict.name.lower().replace("pass", "passed"), 0) for verdict in Verdict
        }
        counts[Verdict.MISMATCH] += known
        failing = [it for it in (Verdict.MISMATCH, Verdict.CRASH, Verdict.ERROR) if counts[it]]
        findings = []
        if failing:
            fields = {"id": f"{op}-{dtype}", "summary": f"{op} is wrong", "reason": None} | (finding or {})
            found = Finding(
                op=op, dtype=dtype, verdict=failing[0], cause="value", known=bool(known), cases=1, **fields
            )
            findings.append((found, example or Example({})))
        self.store.add_results(run_id, [Cell(family, op, dtype, counts, known, None)], findings)

    def finish(self, run_id, status=Status.COMPLETE):
        self.store.finish_run(run_id, status)
        return f"{self.url}/runs/{run_id}"

    def finding_url(self, example, **finding):
        run_id = self.start_run()
        self.add_cell(run_id, "neg", mismatch=1, example=example, finding=finding)
        return f"{self.finish(run_id)}/findings/neg-float32"


@pytest.fixture(scope="session")
def dashboard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    (folder / "torch.py").write_text("raise ImportError('the dashboard must work without torch')")
    db = f"sqlite:///{folder}/runs.db"
    environment = {"OPWIRE_DB": db, "PYTHONPATH": str(folder)}
    with running_server(command="dashboard", env=environment) as server, Store(db) as store:
        yield Dashboard(server.url, db, store)
