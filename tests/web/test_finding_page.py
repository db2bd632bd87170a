import ml_dtypes
import numpy as np
import pytest
from playwright.sync_api import expect

from opwire_diffcheck.store import Example
from opwire_web.views.numbers import distance, spell

MARKUP = '<img src="/x" onerror="alert(1)">"\'</pre>'


def test_only_the_wrong_elements_are_marked_and_odd_values_stand_out(dashboard, page):
    expected = np.float32([1.5, np.nan, np.inf, -0.0, 2])
    actual = np.float32([1.5, 0, -np.inf, 0.0, 2.5])
    differs = np.array([False, True, True, True, True])
    example = Example({"input": -expected}, {"dim": 0}, None, expected, actual, differs, np.full(5, 0.25))
    page.goto(dashboard.finding_url(example))
    expect(page.locator("td.expected")).to_have_text(["1.5", "NaN", "+∞", "-0.0", "2.0"])
    expect(page.locator(".wrong .actual")).to_have_text(["0.0", "-∞", "0.0", "2.5"])
    expect(page.locator(".expected .special")).to_have_text(["NaN", "+∞", "-0.0"])
    expect(page.locator(".wrong").last.locator("td")).to_have_text(["-2.0", "2.0", "2.5", "0.5", "0.25"])
    expect(page.get_by_role("img", name="wrong")).to_have_count(4)
    expect(page.locator("#inputs")).to_contain_text("dim = 0")


def test_a_million_elements_show_the_one_that_is_wrong(dashboard, page):
    values = np.arange(10**6, dtype=np.int32).reshape(1000, 1000).T
    actual = -values
    actual[700, 321] = 7
    example = Example({"input": values}, expected=-values, actual=actual, differs=actual != -values)
    response = page.goto(dashboard.finding_url(example))
    assert len(response.body()) < 50_000
    expect(page.locator(".wrong th")).to_contain_text(["[700, 321]"])
    expect(page.locator(".wrong td")).to_have_text(["321700", "-321700", "7", "321,707"])
    expect(page.locator("#inputs")).to_contain_text("strides [1, 1000]")
    expect(page.locator("#inputs").get_by_role("cell", name="321700")).to_be_visible()


def test_like_neighbours_fold_but_never_across_a_gap(dashboard, page):
    actual = np.zeros(100, np.int8)
    actual[10:20] = actual[50:60] = actual[80:90] = 1
    example = Example({}, expected=np.zeros_like(actual), actual=actual, differs=actual != 0)
    page.goto(dashboard.finding_url(example))
    expect(page.locator(".wrong th")).to_contain_text(["[10] to [19]", "[50] to [59]", "[80] to [89]"])


def test_results_of_different_shapes_are_shown_whole(dashboard, page):
    tensors = [np.zeros((0, 3)), np.array(True)]
    example = Example({"tensors": tensors}, expected=np.array([[1, 2]]), actual=np.array([3]))
    page.goto(dashboard.finding_url(example))
    expect(page.locator("#results h3")).to_have_text(["Expected int64 [1, 2]", "Actual int64 [1]"])
    expect(page.locator("#results td")).to_have_text(["1", "2", "3"])
    expect(page.locator("#inputs h3")).to_have_text(["tensors[0] float64 [0, 3]", "tensors[1] bool []"])


def test_text_from_a_target_stays_text(dashboard, page):
    run_id = dashboard.start_run(MARKUP, {MARKUP: MARKUP + "\ud800"})
    finding = {"id": f"a/b?c#{MARKUP}", "summary": MARKUP, "reason": MARKUP}
    example = Example({MARKUP: MARKUP}, detail=MARKUP)
    dashboard.add_cell(run_id, MARKUP, family=MARKUP, mismatch=1, example=example, finding=finding)
    run_url = dashboard.finish(run_id)
    for url in dashboard.url, f"{run_url}?q={MARKUP}", run_url:
        page.goto(url)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
    page.locator("#matrix a").click()
    expect(page.locator(".detail")).to_have_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_reads_back_as_itself(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values)]
    read_back = np.array([float(spell(value)[0].text) for value in values]).astype(dtype)
    assert read_back.tobytes() == values.tobytes()


def test_large_integers_and_complex_parts_are_exact():
    assert distance(np.int64(2**63 - 1), np.int64(2**63 - 2)) == "1"
    assert distance(np.uint8(0), np.uint8(255)) == "255"
    assert [part.text for part in spell(np.int64(2**53 + 1))] == ["9007199254740993"]
    assert [part.text for part in spell(np.complex64(complex(-0.0, np.nan)))] == ["-0.0", "NaN"]
