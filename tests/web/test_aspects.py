import numpy as np
from playwright.sync_api import expect

from opwire_diffcheck.store import Cell, Example, Verdict
from opwire_web.views.matrix import Filter, build_matrix
from opwire_web.views.states import State


def test_a_square_shows_the_worse_of_values_and_gradient():
    def cell(aspect, verdict):
        return Cell("arithmetic", "neg", "float32", dict.fromkeys(Verdict, 0) | {verdict: 2}, 0, None, aspect)

    cells = [cell("values", Verdict.MISMATCH), cell("gradient", Verdict.PASS)]
    for ordered in cells, cells[::-1]:
        (row,) = build_matrix(ordered, [], Filter()).rows
        (square,) = [it for it in row.squares if it.dtype == "float32"]
        assert square.state is State.NEW
        assert "Gradient: 2 pass" in square.description


def test_a_finding_names_its_gradient_or_its_form(dashboard, page):
    x = np.float32([1, 2])
    page.goto(dashboard.finding_url(Example({"input": x}, {"cotangents": (-x, None)}), aspect="gradient"))
    expect(page.locator(".summary")).to_contain_text("the gradient of neg")
    expect(page.locator("#inputs")).to_contain_text("cotangents[0]")
    page.goto(dashboard.finding_url(Example({"input": x}, {"out": x}, form="out")))
    expect(page.locator(".summary")).to_contain_text("out form")
    expect(page.locator("#inputs")).to_contain_text("the same tensor as input")
