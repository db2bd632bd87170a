import re
import socket
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect

from opwire_diffcheck.store import Status, Store
from servers import OPWIRE, is_running, running_server, wait_until


def get(url):
    return httpx2.get(url, trust_env=False, timeout=60)


def up(db, **environment):
    return running_server("--device", "cpu", "--db", db, command="up", env=environment)


@pytest.fixture
def db(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.fixture(scope="module")
def up_with_a_run(tmp_path_factory):
    db = f"sqlite:///{tmp_path_factory.mktemp('up')}/runs.db"
    with Store(db) as store:
        store.finish_run(store.start_run("python:kernels", "quick", 0, {}, 1), Status.INCOMPLETE)
    with up(db) as server:
        yield server


def test_up_fills_an_empty_store_while_the_page_is_open(page, db):
    with up(db, OPWIRE_OPS="sign,remainder") as server:
        page.goto(f"{server.url}/runs/latest")
        expect(page.locator("h1")).to_contain_text("No new findings")
        assert page.url == f"{server.url}/runs/1"
        expect(page.locator("#summary")).to_contain_text(server.url)
        expect(page.locator("#matrix th[scope=row]")).to_have_text(["remainder", "sign"])


def test_the_first_check_ends_with_the_server_and_blames_nobody(db):
    with up(db) as server, Store(db) as store:
        wait_until(lambda: any(run.finished_cases for run in store.runs()))
        children = server.descendants()
        server.process.stdin.close()
        server.process.wait(60)
        wait_until(lambda: not any(map(is_running, children)))
        (run,) = store.runs()
    assert (run.status, run.new_findings) == (Status.INCOMPLETE, 0)


def test_the_apis_reference_runs_its_example(page, up_with_a_run):
    page.goto(up_with_a_run.url)
    page.get_by_role("link", name="API").click()
    page.get_by_placeholder("Filter by tag").fill("arithmetic")
    operation = page.locator('.opblock:has([data-path="/v1/ops/abs"])')
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    answer = operation.locator(".live-responses-table .response")
    expect(answer.locator(".response-col_status")).to_have_text("200")
    expect(answer).to_contain_text('"result"')


@pytest.mark.parametrize("path", ["/v1", "/v1/nothing", "/v1/ops/nothing"])
def test_the_api_keeps_its_own_404s(up_with_a_run, path):
    response = get(up_with_a_run.url + path)
    assert (response.status_code, response.headers["content-type"]) == (404, "application/problem+json")


@pytest.mark.parametrize(
    "path",
    ["/nothing", "/runs/2", "/runs/one", f"/runs/{2**80}", "/runs/1/findings/x", "/?page=2", "/static/x.css"],
)
def test_the_dashboards_404s_are_pages(up_with_a_run, path):
    response = get(up_with_a_run.url + path)
    assert (response.status_code, response.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert "See all runs" in response.text


def test_an_empty_dashboard_says_what_to_run_and_then_shows_it(page, db):
    with running_server("--db", db, command="dashboard") as server, Store(db) as store:
        page.goto(server.url)
        expect(page.locator("pre").first).to_have_text("opwire check")
        store.start_run("python:kernels", "quick", 0, {}, 1)
        expect(page).to_have_url(f"{server.url}/runs/1")
        page.close()


def test_older_runs_are_on_later_pages(dashboard, page):
    first, *_ = [dashboard.start_run() for _ in range(51)]
    page.goto(dashboard.url)
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Older runs").click()
    expect(page.locator("tbody th").first).to_have_text(f"Run {first}")


@pytest.mark.parametrize("command", ["dashboard", "up"])
def test_a_start_that_fails_is_one_plain_line(command, tmp_path):
    def complaint(*arguments):
        ended = subprocess.run([*OPWIRE, command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (ended.returncode, ended.stdout) == (2, "")
        return ended.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert re.fullmatch(rf"opwire: port {port} .* is in use.*\n", complaint("--port", str(port)))
    assert re.fullmatch(r"opwire: .*SQLAlchemy URL.*\n", complaint("--port", "0", "--db", "runs.db"))
