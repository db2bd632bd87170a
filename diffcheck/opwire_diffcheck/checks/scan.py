"""Running sums, products and extremes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks.kit.bounds import Definition, gamma, multiplied, summed
from opwire_diffcheck.checks.kit.check import Call, Inputs, check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX128,
    FLOAT64,
    INEXACT,
    INT64,
    ORDERED,
    Array,
    DType,
    is_complex,
    is_inexact,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.inputs import lanes
from opwire_diffcheck.checks.kit.log_sums import extreme_logs, logarithm
from opwire_diffcheck.checks.kit.ordering import has_both_zeros, positions, same
from opwire_diffcheck.checks.kit.refusals import Invalid, no_such_required_dim


def along_a_dim(values: Callable[..., Array] = Draw.ordinary) -> Inputs:
    return lambda draw: (Call(tensor, dim) for tensor, dim in lanes(draw, values))


def in_a_wider_dtype(draw: Draw) -> Iterator[Call]:
    yield Call(draw.factors(3, 19), 1, dtype=COMPLEX128 if is_complex(draw.dtype) else FLOAT64)


def far_logs(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor, dim) for tensor, dim in extreme_logs(draw))


@check(along_a_dim(), in_a_wider_dtype)
def cumsum(input: Array, dim: int, dtype: DType | None = None) -> Expected:
    terms = round_to(input, dtype or (input.dtype if is_inexact(input.dtype) else INT64))
    return _starts_exactly(summed(_running(np.add, dim), terms, dtype=terms.dtype), terms, dim)


@check(along_a_dim(Draw.factors), in_a_wider_dtype)
def cumprod(input: Array, dim: int, dtype: DType | None = None) -> Expected:
    factors = round_to(input, dtype or (input.dtype if is_inexact(input.dtype) else INT64))
    return _starts_exactly(multiplied(_running(np.multiply, dim), factors, factors.dtype), factors, dim)


@check(along_a_dim(), dtypes=ORDERED)
def cummax(input: Array, dim: int) -> Answer:
    return _records(np.maximum, input, dim)


@check(along_a_dim(), dtypes=ORDERED)
def cummin(input: Array, dim: int) -> Answer:
    return _records(np.minimum, input, dim)


@check(along_a_dim(), far_logs, dtypes=INEXACT)
def logcumsumexp(input: Array, dim: int) -> Expected:
    x, count = widen(input), _steps(input, dim)
    value = sizes = _running(np.logaddexp, dim)(x.real)
    # Each step rounds a logarithm, which counts by its share of the sum. Its exp and log add 2 ULP each.
    each = np.abs(sizes) + 8
    if is_complex(input.dtype):
        value = _complex_log_sums(x, dim)
        each = 3 * (each + _running(np.maximum, dim)(np.abs(x.imag))) * np.exp(sizes - value.real)
    is_ordinary = _running(np.logical_and, dim)(np.isfinite(x))
    return logarithm(
        value, gamma(count + is_complex(input.dtype), input.dtype) * each, input.dtype, is_ordinary
    )


def _complex_log_sums(x: Array, dim: int) -> Array:
    """Each sum is scaled by about its own largest term, which leaves few scales to go through."""
    scales = np.round(_running(np.fmax, dim)(x.real) / 8) * 8
    logs = np.full(x.shape, np.nan, x.dtype)
    for scale in np.unique(scales[np.isfinite(scales)]):
        logs = np.where(scales == scale, np.log(_running(np.add, dim)(np.exp(x - scale))) + scale, logs)
    return logs


def _running(step: np.ufunc, dim: int) -> Definition:
    return lambda x: step.accumulate(np.atleast_1d(x), axis=dim).reshape(x.shape)


def _steps(input: Array, dim: int) -> Array:
    """Each element's position along `dim`."""
    return np.asarray(_running(np.add, dim)(np.ones(input.shape, INT64)) - 1)


def _starts_exactly(scan: Expected, input: Array, dim: int) -> Expected:
    """The first element has been through no arithmetic."""
    later = _steps(input, dim) > 0
    rest = replace(scan, value=np.where(later, scan.value, widen(input)), ulps=later * scan.ulps)
    tests = tuple(lambda actual, test=test: later & test(actual) for test in scan.tolerated)
    return replace(rest, error=np.where(later, scan.error, 0.0), tolerated=tests)


def _records(keep: np.ufunc, input: Array, dim: int) -> Answer:
    x, steps = widen(input), _steps(input, dim)
    best = _running(keep, dim)(x)
    latest = _running(np.maximum, dim)(np.where(same(x, best), steps, 0))
    values = Expected(best, input.dtype).either_zero(has_both_zeros(x, dim))
    return values, positions(x, latest, dim, upto=steps)


INVALID: Invalid = [("cumsum cumprod cummax cummin logcumsumexp", no_such_required_dim)]
