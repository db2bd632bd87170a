"""Gradients of running sums, products and extremes."""

from collections.abc import Callable, Iterator

import numpy as np

from opwire_diffcheck.checks import scan
from opwire_diffcheck.checks.gradients.inputs import lanes_of_factors, lanes_with_ties, short_lanes
from opwire_diffcheck.checks.gradients.products import of_products
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, Inputs
from opwire_diffcheck.checks.kit.draw import LONG, Draw
from opwire_diffcheck.checks.kit.dtypes import Array, DType, format_of, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import added_up, cast_error, gradient, within
from opwire_diffcheck.checks.kit.lanes import Lanes
from opwire_diffcheck.checks.kit.routing import picked
from opwire_diffcheck.checks.kit.steps import step_roundoff


def along(lanes: Callable[[Draw], Iterator[tuple[Array, int]]]) -> Inputs:
    return lambda draw: (Call(tensor, dim) for tensor, dim in lanes(draw))


def one_long_lane(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(LONG), -1)


@gradient(scan.cumsum, along(short_lanes), one_long_lane, scan.in_a_wider_dtype)
def cumsum(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
    lanes = Lanes(input.shape, dim)

    def from_the_end(terms: Array) -> Array:
        return lanes.tensor(np.cumsum(lanes.rows(terms)[:, ::-1], 1)[:, ::-1])

    return added_up(from_the_end, widen(g), cast_error(g, input), input)


@gradient(scan.cumprod, along(lanes_of_factors), scan.in_a_wider_dtype)
def cumprod(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
    lanes = Lanes(input.shape, dim)
    return of_products(lanes.rows(g), input, lanes)


@gradient(scan.cummax, along(lanes_with_ties))
def cummax(g: Array, input: Array, dim: int) -> Expected:
    return _of_records(np.maximum, g, input, dim)


@gradient(scan.cummin, along(lanes_with_ties))
def cummin(g: Array, input: Array, dim: int) -> Expected:
    return _of_records(np.minimum, g, input, dim)


@gradient(scan.logcumsumexp, along(short_lanes), scan.far_logs)
def logcumsumexp(g: Array, input: Array, dim: int) -> Expected:
    """The sum of g[j] * exp(x[i] - y[j]) over j from i on, which may itself be added up as logarithms."""
    lanes = Lanes(input.shape, dim)
    x = lanes.rows(input)
    y = np.logaddexp.accumulate(x, 1)[:, None, :]
    terms = np.triu(lanes.rows(g)[:, None, :] * np.exp(x[:, :, None] - y))
    # Two running sums of logarithms, and four logarithms of about their size that are stored.
    sizes = np.abs(y) + np.abs(x[:, :, None] - y) + np.log1p(lanes.length)
    drift = 2 * gamma(lanes.length, input.dtype) * (sizes + 8) + 4 * step_roundoff(input.dtype) * (sizes + 1)
    error = (
        np.where(terms == 0, 0, np.abs(terms) * np.expm1(drift)).sum(2) + 2 * format_of(input.dtype).smallest
    )
    return within(lanes.tensor(terms.sum(2)), lanes.tensor(error), input)


def _of_records(keep: np.ufunc, g: Array, input: Array, dim: int) -> Expected:
    lanes = Lanes(input.shape, dim)
    return picked(g, input, dim, lanes.tensor(keep.accumulate(lanes.rows(input), 1)), running=True)
