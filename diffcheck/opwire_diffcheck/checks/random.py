"""Random ops: dtype, range and distribution. The engine adds that a seed decides the values."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import (
    BOOL,
    FLOAT32,
    FLOATS,
    INEXACT,
    INT64,
    ORDERED,
    Array,
    DType,
    Shape,
    format_of,
    is_complex,
    is_inexact,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Property

FALSE_ALARM_RATE = 1e-12
"""The chance that one distribution test fails a correct generator."""

_SAMPLE = 20_000
_SIZES: tuple[Shape, ...] = ((), (2, 0), (3, 5), (SHORT,), (_SAMPLE,))


def _seed(draw: Draw) -> int:
    return draw.integer(0, 2**31)


def sizes(draw: Draw) -> Iterator[Call]:
    for size in _SIZES:
        yield Call(size, dtype=draw.dtype, seed=_seed(draw))


def integer_ranges(draw: Draw) -> Iterator[Call]:
    for size in _SIZES:
        low = 0 if draw.dtype.kind in "bu" else draw.integer(-20, 20)
        high = 2 if draw.dtype == BOOL else low + draw.integer(2, 12)
        yield Call(low, high, size, dtype=draw.dtype, seed=_seed(draw))
    if draw.dtype == INT64:
        yield Call(-(2**40), 2**41, (_SAMPLE,), seed=_seed(draw))


def real_ranges(draw: Draw) -> Iterator[Call]:
    for size in _SIZES:
        low = draw.integer(-8, 4) / 2
        yield Call(low, low + draw.integer(4, 9), size, dtype=draw.dtype, seed=_seed(draw))


def moments(draw: Draw) -> Iterator[Call]:
    for size in _SIZES:
        mean, std = draw.integer(-4, 5) / 2, draw.pick([0.5, 2.0, 3.0])
        yield Call(mean, std, size=size, dtype=draw.dtype, seed=_seed(draw))
    means, stds = [round_to(draw.rng.uniform(1, 3, _SAMPLE), draw.dtype) for _ in range(2)]
    yield Call(means, stds, seed=_seed(draw))
    yield Call(means, 2.0, seed=_seed(draw))


def probabilities(draw: Draw) -> Iterator[Call]:
    for size in _SIZES:
        chances = draw.rng.choice([0, 1, draw.pick([0.125, 0.25, 0.875])], size, p=[0.1, 0.1, 0.8])
        yield Call(draw.laid_out(round_to(chances, draw.dtype)), seed=_seed(draw))


@check(sizes, dtypes=INEXACT)
def rand(size: Shape, dtype: DType, seed: int) -> Property:
    return _uniform(0, 1, size, dtype)


@check(real_ranges, dtypes=INEXACT)
def uniform(low: float, high: float, size: Shape, dtype: DType, seed: int) -> Property:
    return _uniform(low, high, size, dtype)


@check(sizes, dtypes=INEXACT)
def randn(size: Shape, dtype: DType, seed: int) -> Property:
    return _normal(0, math.sqrt(0.5) if is_complex(dtype) else 1, size, dtype)


@check(moments, dtypes=FLOATS)
def normal(
    mean: Array | float, std: Array | float, size: Shape | None = None, dtype: DType = FLOAT32, seed: int = 0
) -> Property:
    if isinstance(mean, np.ndarray):
        size, dtype = mean.shape, mean.dtype
    return _normal(widen(mean), widen(std), size or (), dtype)


@check(integer_ranges, dtypes=ORDERED)
def randint(low: int, high: int, size: Shape, dtype: DType = INT64, seed: int = 0) -> Property:
    def in_range(x: Array) -> Any:
        return (x >= low) & (x < high) & (x % 1 == 0)

    def even(x: Array) -> bool:
        return _follows(x, lambda at: (np.floor(at) + 1 - low) / (high - low), np.linspace(low, high - 1, 64))

    return Property(dtype, size, {"range": in_range, "distribution": even})


@check(probabilities, dtypes=FLOATS)
def bernoulli(input: Array, seed: int) -> Property:
    chance = widen(input)

    def possible(x: Array) -> Any:
        return ((x == 0) & (chance < 1)) | ((x == 1) & (chance > 0))

    def often_enough(x: Array) -> bool:
        return x.size == 0 or bool(abs(x.mean() - chance.mean()) <= _margin(x.size))

    return Property(input.dtype, input.shape, {"range": possible, "distribution": often_enough})


def _uniform(low: float, high: float, size: Shape, dtype: DType) -> Property:
    def in_range(x: Array) -> Any:
        return ((_parts(x) >= low) & (_parts(x) < high)).all(axis=0)

    def even(x: Array) -> bool:
        return _follows((_parts(x) - low) / (high - low), lambda at: at, np.linspace(0, 1, 64), dtype)

    return Property(dtype, size, {"range": in_range, "distribution": even})


def _normal(mean: Array | float, std: Array | float, size: Shape, dtype: DType) -> Property:
    def bell_shaped(x: Array) -> bool:
        return _follows((_parts(x) - mean) / std, ndtr, np.linspace(-3, 3, 64), dtype)

    return Property(dtype, size, {"range": np.isfinite, "distribution": bell_shaped})


def _parts(x: Array) -> Array:
    return np.stack([x.real, x.imag]) if is_complex(x.dtype) else x[None]


def _follows(sample: Array, cdf: Callable[[Array], Any], points: Array, dtype: DType = INT64) -> bool:
    """Whether the share of the sample up to each point is what `cdf` says."""
    if sample.size == 0:
        return True
    shares = np.searchsorted(np.sort(sample, axis=None), points, side="right") / sample.size
    # Rounding moves values across a point. The inputs above keep their share under twice the epsilon.
    rounding = 2 * format_of(dtype).eps if is_inexact(dtype) else 0
    return bool(np.abs(shares - cdf(points)).max() <= _margin(sample.size) + rounding)


def _margin(count: int) -> float:
    """The Dvoretzky-Kiefer-Wolfowitz bound for a distribution, which is also Hoeffding's for a mean."""
    return math.sqrt(math.log(2 / FALSE_ALARM_RATE) / (2 * count))
