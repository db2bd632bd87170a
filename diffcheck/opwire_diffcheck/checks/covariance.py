"""Covariances and correlations."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw, broadcast, offset, stepped, transposed
from opwire_diffcheck.checks.kit.dtypes import (
    FLOAT32,
    NUMBERS,
    Array,
    accumulator,
    floating,
    format_of,
    is_complex,
    real_part,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.refusals import Invalid
from opwire_diffcheck.checks.statistics import far_from_zero, scatter_error, unless_overflowing


def observations(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(*draw.pick([(), (2, 1), (2, 0)])))
    yield Call(offset(draw.ordinary(*draw.pick([(SHORT,), (1, SHORT)]))))
    yield Call(draw.pick([transposed, stepped])(draw.ordinary(5, 14)))
    yield Call(broadcast(draw.tied(19), 2))
    yield Call(draw.ordinary(2, LONG))
    yield Call(draw.special(6, 5, share=0.1))
    yield Call(far_from_zero(draw, 3, 19))


def weighted(draw: Draw) -> Iterator[Call]:
    counts = draw.indices(3, 14) + np.arange(14) % 2
    trust = round_to(draw.rng.uniform(0.5, 2, 14), real_part(floating(draw.dtype)))
    yield Call(draw.ordinary(3, 14), correction=draw.pick([0, 2, -1]))
    yield Call(draw.ordinary(3, 14), fweights=counts)
    yield Call(draw.ordinary(3, 14), aweights=trust)
    yield Call(draw.ordinary(3, 14), correction=draw.pick([0, 2]), fweights=counts, aweights=trust)


def weights_of(count: int, fweights: Array | None, aweights: Array | None) -> tuple[Array, Array]:
    """Each observation's whole weight, and the part of it that is trust."""
    counts, trust = (np.ones(count) if it is None else widen(it) for it in (fweights, aweights))
    return counts * trust, trust


@check(observations, weighted, dtypes=NUMBERS)
def cov(
    input: Array, correction: int = 1, fweights: Array | None = None, aweights: Array | None = None
) -> Expected:
    dtype, x = floating(input.dtype), np.atleast_2d(widen(input)) * 1.0
    w, trust = weights_of(x.shape[1], fweights, aweights)
    deviations = x - (x * w).sum(1, keepdims=True) / w.sum()
    scatter = np.sum((deviations * w)[:, None] * deviations.conj(), 2)
    lost = correction * (w @ trust) / w.sum()
    divisor = np.fmax(w.sum() - lost, 0)
    spread, norm = (np.hypot.reduce(np.abs(it) * np.sqrt(w), 1, initial=0) for it in (deviations, x))
    mixed = np.outer(spread, norm)
    error = scatter_error((mixed + mixed.T) / 2, np.outer(norm, norm), len(w), dtype)
    if aweights is not None:  # the divisor is then made of sums that round
        error += np.abs(scatter) * gamma(2 * len(w) + 4, dtype) * (w.sum() + abs(lost)) / divisor
    limits, is_finite = format_of(accumulator(dtype)), np.isfinite(x).all(1)
    fits = np.abs(x) @ w <= limits.max
    overflows = ~(np.outer(fits, fits) & (np.outer(spread, spread) + error <= limits.max))
    expected = Expected(
        np.squeeze(scatter / divisor),
        dtype,
        0.75 if is_complex(dtype) else 0.5,
        np.squeeze(error / divisor + limits.smallest),
    )
    return unless_overflowing(expected, np.squeeze(overflows & np.outer(is_finite, is_finite)))


@check(observations, dtypes=NUMBERS)
def corrcoef(input: Array) -> Expected:
    covariance = cov.reference(input)
    assert isinstance(covariance, Expected)
    c, c_error = np.atleast_2d(covariance.value, covariance.error)
    variances = np.diag(c).real
    scale, doubt = np.outer(np.sqrt(variances), np.sqrt(variances)), np.diag(c_error) / variances
    value, doubts = c / scale, np.add.outer(doubt, doubt)
    error = (c_error / scale + np.abs(value) * doubts / 2) / (1 - doubts) + gamma(
        6, covariance.dtype
    ) * np.abs(value)
    # Rounding decides for a row that is all but constant, and overflow for one that is huge.
    x = np.atleast_2d(widen(input))
    is_sound = (doubt < 0.25) & (variances * x.shape[1] < format_of(accumulator(covariance.dtype)).max)
    is_finite = np.isfinite(x).all(1) & (x.shape[1] > 1)
    is_open = ~np.outer(is_sound, is_sound) & np.outer(is_finite, is_finite)
    expected = Expected(np.squeeze(value), covariance.dtype, covariance.ulps, np.squeeze(error))
    return expected.unspecified(np.squeeze(is_open))


INVALID: Invalid = [
    ("cov corrcoef", lambda x: Call(x(2, 3, 4))),
    ("cov", lambda x: Call(x(2, 3), aweights=np.ones(4, FLOAT32))),
]
