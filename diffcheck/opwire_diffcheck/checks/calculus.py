"""Differences and integrals of sampled values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opwire_diffcheck.checks.kit.bounds import Definition, gamma, summed
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, stepped
from opwire_diffcheck.checks.kit.dtypes import (
    NUMBERS,
    Array,
    accumulator,
    floating,
    format_of,
    is_complex,
    is_inexact,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import lanes
from opwire_diffcheck.checks.kit.refusals import Invalid, no_such_dim


def series(draw: Draw) -> Iterator[Call]:
    """Integers take the same few paths whatever their number, so their large cases can wait."""
    most = np.inf if draw.thorough or is_inexact(draw.dtype) else 100
    yield from (Call(tensor, dim=dim) for tensor, dim in lanes(draw) if tensor.ndim and tensor.size < most)


def orders_and_ends(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(3, 4), n=draw.pick([0, 4, 9]))
    yield Call(draw.laid_out(draw.ordinary(9, 3)), n=draw.integer(2, 5), dim=0)
    yield Call(draw.ordinary(2, 5), **{draw.pick(["prepend", "append"]): draw.ordinary(2, 1)})
    yield Call(
        draw.ordinary(3, 2), n=2, dim=0, prepend=draw.ordinary(2, 2), append=stepped(draw.ordinary(1, 2))
    )


def spacings(draw: Draw) -> Iterator[Call]:
    def ascending(*shape: int) -> Array:
        return round_to(np.sort(widen(draw.ordinary(*shape))), draw.dtype)

    yield Call(draw.ordinary(3, 19), dx=draw.pick([2, 0.1, -2.5]))
    yield Call(draw.ordinary(SHORT, 3), x=stepped(ascending(SHORT)), dim=0)
    yield Call(draw.laid_out(draw.ordinary(2, 3, 7)), x=ascending(*draw.pick([(2, 3, 7), (3, 7), (2, 1, 7)])))
    yield Call(draw.tied(2, 5), x=draw.tied(2, 5))


def joined(input: Array, dim: int, prepend: Array | None, append: Array | None) -> Array:
    return np.concatenate([widen(it) for it in (prepend, input, append) if it is not None], dim)


def neighbours(values: Array, dim: int) -> tuple[Array, Array]:
    """All but the last, and all but the first."""
    places = np.arange(values.shape[dim])
    return values.take(places[:-1], dim), values.take(places[1:], dim)


@check(series, orders_and_ends)
def diff(
    input: Array, n: int = 1, dim: int = -1, prepend: Array | None = None, append: Array | None = None
) -> Expected:
    x, dtype = joined(input, dim, prepend, append) if n else widen(input), input.dtype
    value = np.diff(x, n, dim)
    if n < 2 or not is_inexact(dtype):
        return Expected(value, dtype)
    size = np.abs(x)
    for _ in range(n):
        size = np.add(*neighbours(size, dim))
    # Each pass rounds once, and what it leaves is passed on with a binomial's weight.
    return Expected(value, dtype, 0.75 if is_complex(dtype) else 0.5, gamma(n, dtype) * size).either_zero()


def widths(y: Array, x: Array | None, dx: float, dim: int) -> Array:
    """Of the intervals, in a shape that broadcasts against them. A vector of positions lies along `dim`."""
    if x is None:
        return np.asarray(float(dx))
    shape = (
        np.where(np.arange(y.ndim) == dim % y.ndim, -1, 1)
        if x.ndim == 1
        else (1,) * (y.ndim - x.ndim) + x.shape
    )
    return np.diff(widen(x).reshape(shape), axis=dim) + 0.0


@check(series, spacings, dtypes=NUMBERS)
def trapezoid(y: Array, x: Array | None = None, dx: float = 1, dim: int = -1) -> Expected:
    if y.shape[dim] == 0:  # torch's zeros then keep even an integer dtype
        return Expected(widen(y).sum(dim), y.dtype)
    # With even spacing, the ends may be added whole and half taken off again, which doubles their error.
    return _area(partial(np.sum, axis=dim), y, widths(y, x, dx, dim), dim, 4 + y.shape[dim] * (x is None))


@check(series, spacings, dtypes=NUMBERS)
def cumulative_trapezoid(y: Array, x: Array | None = None, dx: float = 1, dim: int = -1) -> Expected:
    return _area(partial(np.cumsum, axis=dim), y, widths(y, x, dx, dim), dim, 4)


def _area(add: Definition, y: Array, widths: Array, dim: int, steps: int) -> Expected:
    dtype, (left, right) = floating(y.dtype), neighbours(widen(y) + 0.0, dim)
    twice = summed(lambda a, b, width: add((a + b) * width), left, right, widths, dtype=dtype, steps=steps)
    expected = Expected(
        np.asarray(twice.value / 2), dtype, twice.ulps, twice.error / 2, tolerated=twice.tolerated
    )
    if is_complex(dtype):  # a product with a real number may mix an infinite part into the other
        return expected.or_any(lambda actual: ~np.isfinite(actual) & ~np.isfinite(expected.value))
    heights = add(np.nan_to_num(np.abs(left) + np.abs(right), posinf=0))
    return expected.or_any(
        lambda actual: (heights > format_of(accumulator(dtype)).max) & ~np.isfinite(actual)
    )


INVALID: Invalid = [
    ("diff trapezoid cumulative_trapezoid", no_such_dim),
    ("diff", lambda x: Call(x(2, 3), prepend=x(3, 1))),
    ("trapezoid cumulative_trapezoid", lambda x: Call(x(2, 3), x=x(5))),
]
