import re
import subprocess

import pytest
from playwright.sync_api import expect

from opwire_diffcheck.store import Status
from servers import OPWIRE

WRONG_KERNEL = """
import numpy as np

def neg(x):
    return np.asarray(0 - x)  # 0 - 0 is 0, and the answer is -0

def abs(x):
    return np.abs(x)
"""


@pytest.fixture(scope="module")
def mixed_run(dashboard):
    """A run with a cell in every state."""
    run_id = dashboard.start_run(environment={"versions": {"torch": "2.13.0"}})
    dashboard.add_cell(run_id, "abs", passed=5)
    dashboard.add_cell(run_id, "add", known=1, finding={"reason": "It rounds twice."})
    dashboard.add_cell(run_id, "div", error=1)
    dashboard.add_cell(run_id, "mul", passed=3, mismatch=2)
    dashboard.add_cell(run_id, "pow", crash=1)
    dashboard.add_cell(run_id, "cos", family="trigonometric", passed=1, unsupported=1)
    dashboard.add_cell(run_id, "sin", family="trigonometric", unsupported=5)
    return dashboard.finish(run_id)


def ops(page):
    return page.locator("#matrix th[scope=row]")


def test_the_matrix_leads_to_the_bug_in_a_wrong_kernel(dashboard, page, tmp_path):
    (tmp_path / "kernels.py").write_text(WRONG_KERNEL)
    arguments = [
        "--target",
        "python:kernels",
        "--ops",
        "neg,abs",
        "--dtypes",
        "float32",
        "--db",
        dashboard.db,
    ]
    check = subprocess.run([*OPWIRE, "check", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert check.returncode == 1, check.stderr

    page.goto(dashboard.url)
    page.get_by_role("link", name=re.compile(r"^Run \d+$")).first.click()
    expect(page.locator("h1")).to_contain_text("1 new finding")
    expect(page.get_by_title("abs in float32: Pass")).to_be_visible()
    page.get_by_title("neg in float32: New finding").click()

    expect(page.locator("h1")).to_contain_text("Gives a zero of the wrong sign")
    expect(page.locator("#inputs td")).to_have_text(["0.0"])
    expect(page.locator(".wrong .expected")).to_have_text(["-0.0"])
    expect(page.locator(".wrong .actual")).to_have_text(["0.0"])


def test_every_state_has_a_glyph_of_its_own(page, mixed_run):
    page.goto(mixed_run)
    titles = [
        "abs in float32: Pass (",
        "add in float32: Known finding",
        "div in float32: Harness error",
        "mul in float32: New finding",
        "cos in float32: Pass, partly unsupported",
        "sin in float32: Unsupported",
        "abs in int8: Not run",
    ]
    assert len({page.get_by_title(title).inner_text() for title in titles}) == len(titles)
    expect(page.locator("#matrix .family")).to_have_text(["arithmetic", "trigonometric"])


def test_new_findings_lead_and_harness_errors_stand_apart(page, mixed_run):
    page.goto(mixed_run)
    expect(page.locator("h1")).to_contain_text("2 new findings")
    expect(page.locator("#findings h3")).to_contain_text(["New findings", "Harness errors", "Known findings"])
    expect(page.locator("#findings-new dt")).to_have_text(["pow", "mul"])
    expect(page.locator("#findings-error dt")).to_have_text(["div"])
    page.get_by_title("add in float32").click()
    expect(page.locator(".reason")).to_contain_text("It rounds twice.")


def test_filters_live_in_the_address_and_need_no_mouse(page, mixed_run):
    page.goto(mixed_run)
    page.keyboard.type("/trig mul")
    expect(ops(page)).to_have_text(["mul", "cos", "sin"])
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(ops(page)).to_have_text(["mul"])
    assert page.url == f"{mixed_run}?q=trig+mul&only=failures"

    page.reload()
    expect(ops(page)).to_have_text(["mul"])
    expect(page.locator("#findings dt")).to_have_text(["mul"])
    page.get_by_label("Only failures").press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("mul is wrong")


@pytest.mark.parametrize(
    ("cases", "status", "caveat"),
    [
        ({"passed": 5}, Status.INCOMPLETE, "stopped after 5 of 100 cases"),
        ({"unsupported": 5}, Status.COMPLETE, "nothing was checked"),
        ({"passed": 5, "error": 1}, Status.COMPLETE, "the check itself failed"),
    ],
)
def test_a_run_that_proves_nothing_does_not_look_healthy(dashboard, page, cases, status, caveat):
    run_id = dashboard.start_run()
    dashboard.add_cell(run_id, "abs", **cases)
    page.goto(dashboard.finish(run_id, status))
    expect(page.locator("h1")).to_contain_text("Inconclusive")
    expect(page.locator(".caveat")).to_contain_text(caveat)


def test_a_running_check_fills_in_and_keeps_the_readers_place(dashboard, page):
    run_id = dashboard.start_run()
    dashboard.add_cell(run_id, "add", known=1)
    page.goto(f"{dashboard.url}/runs/{run_id}")
    expect(page.locator("h1")).to_contain_text("Checking")
    cause = page.locator("#findings-known summary")
    cause.press("Enter")

    dashboard.add_cell(run_id, "mul", mismatch=1)
    dashboard.finish(run_id)
    expect(page.locator("h1")).to_have_text(re.compile(r"1 new finding$"))
    expect(ops(page)).to_have_text(["add", "mul"])
    expect(page.locator("#findings-known .chip")).to_be_visible()
    expect(cause).to_be_focused()
    expect(page.locator("main[data-live]")).to_have_count(0)


def test_pages_fit_a_phone(dashboard, page, mixed_run):
    page.set_viewport_size({"width": 360, "height": 740})
    for url in dashboard.url, mixed_run, f"{mixed_run}/findings/mul-float32":
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_colours_follow_the_system(page, mixed_run):
    page.goto(mixed_run)
    brightness = {}
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = max(map(int, re.findall(r"\d+", colour)))
    assert brightness["dark"] < 128 < brightness["light"]
