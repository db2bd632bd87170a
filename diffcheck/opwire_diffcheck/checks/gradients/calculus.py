"""Gradients of differences and integrals."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import calculus
from opwire_diffcheck.checks.gradients.inputs import short_lanes
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array, format_of, is_complex, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast, within
from opwire_diffcheck.checks.kit.steps import step_roundoff


def series(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor, dim=dim) for tensor, dim in short_lanes(draw) if tensor.ndim)


def _to_ends(values: Array, dim: int, sign: int = 1) -> Array:
    """Gives each interval's value to its right end, and `sign` times that to its left."""
    padding = [(1, 1) if axis == dim % values.ndim else (0, 0) for axis in range(values.ndim)]
    before, after = calculus.neighbours(np.pad(values, padding), dim)
    return np.asarray(before + sign * after)


@gradient(calculus.diff, series, calculus.orders_and_ends, dtypes=INEXACT)
def diff(
    g: Array,
    input: Array,
    n: int = 1,
    dim: int = -1,
    prepend: Array | None = None,
    append: Array | None = None,
) -> Answer:
    value, size = widen(g), np.abs(widen(g))
    for _ in range(min(n, calculus.joined(input, dim, prepend, append).shape[dim])):
        value, size = _to_ends(value, dim, -1), _to_ends(size, dim)
    start = 0 if prepend is None else prepend.shape[dim]

    def part(tensor: Array, first: int) -> Expected:
        places = first + np.arange(tensor.shape[dim])
        return within(
            value.take(places, dim), n * step_roundoff(input.dtype) * size.take(places, dim), tensor
        )

    parts = (input, start), (prepend, 0), (append, start + input.shape[dim])
    return tuple(part(tensor, first) for tensor, first in parts if tensor is not None)


@gradient(calculus.trapezoid, series, calculus.spacings, dtypes=INEXACT)
def trapezoid(g: Array, y: Array, x: Array | None = None, dx: float = 1, dim: int = -1) -> Answer:
    weights = np.expand_dims(widen(g), dim).repeat(y.shape[dim] - 1, dim)
    return _of_area(weights, np.abs(weights), y, x, dx, dim)


@gradient(calculus.cumulative_trapezoid, series, calculus.spacings, dtypes=INEXACT)
def cumulative_trapezoid(g: Array, y: Array, x: Array | None = None, dx: float = 1, dim: int = -1) -> Answer:
    weights, sizes = (np.flip(np.cumsum(np.flip(it, dim), dim), dim) for it in (widen(g), np.abs(widen(g))))
    return _of_area(weights, sizes, y, x, dx, dim)


def _of_area(weights: Array, sizes: Array, y: Array, x: Array | None, dx: float, dim: int) -> Answer:
    """`weights` are the cotangents of the intervals' areas, summed from terms of these `sizes`."""
    stored, floor = (
        5 * step_roundoff(y.dtype) * (2 if is_complex(y.dtype) else 1),
        4 * format_of(y.dtype).smallest,
    )
    doubt = stored * np.abs(weights) + gamma(y.shape[dim], y.dtype) * sizes

    def through(factors: Array, sign: int) -> tuple[Array, Array]:
        return _to_ends(weights * factors.conj() / 2, dim, sign), _to_ends(
            doubt * np.abs(factors) / 2 + floor, dim
        )

    by_y = within(*through(calculus.widths(y, x, dx, dim), 1), y)
    if x is None:
        return by_y
    terms, errors = through(np.add(*calculus.neighbours(widen(y), dim)), -1)
    # The intervals' terms may be summed over the lanes before they are taken from each other.
    errors = errors + gamma(y.size // x.size, y.dtype) * errors / stored
    if x.ndim == 1:
        terms, errors = np.moveaxis(terms, dim, -1), np.moveaxis(errors, dim, -1)
    return by_y, unbroadcast(terms, errors, x)
