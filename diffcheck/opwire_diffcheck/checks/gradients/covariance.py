"""Gradients of covariances and correlations."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import covariance
from opwire_diffcheck.checks.gradients.statistics import relative_error
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, transposed
from opwire_diffcheck.checks.kit.dtypes import Array, format_of, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within


def observations(draw: Draw) -> Iterator[Call]:
    """Enough of them that no row is all but constant, and no two all but proportional."""
    yield Call(draw.ordinary(2, 19))
    yield Call(transposed(draw.ordinary(3, SHORT)))
    yield Call(draw.ordinary(19))


def _centred(input: Array, w: Array) -> tuple[Array, Array]:
    """The deviations, and sizes that also cover what the mean's rounding does to them."""
    x = np.atleast_2d(widen(input))
    deviations = x - (x @ w / w.sum())[:, None]
    return deviations, np.abs(deviations) + (np.abs(x) @ w / w.sum())[:, None]


@gradient(covariance.cov, observations, covariance.weighted)
def cov(
    g: Array, input: Array, correction: int = 1, fweights: Array | None = None, aweights: Array | None = None
) -> Answer:
    w, trust = covariance.weights_of(input.shape[-1], fweights, aweights)
    (d, reach), by_c = _centred(input, w), np.atleast_2d(widen(g))
    mean_trust = w @ trust / w.sum()
    divisor = np.fmax(w.sum() - correction * mean_trust, 0)
    relative, floor = relative_error(8, len(w) + len(d), input.dtype), 4 * format_of(input.dtype).smallest
    value, size = ((a + a.T) @ b * w / divisor for a, b in ((by_c, d), (np.abs(by_c), reach)))
    by_input = within(value.reshape(input.shape), (relative * size + floor).reshape(input.shape), input)
    if aweights is None:
        return by_input
    # A weight adds its own observation's products, and changes the divisor.
    own, own_size = (np.sum(b * (a @ b), 0) for a, b in ((by_c, d), (np.abs(by_c), reach)))
    growth = 1 - correction * (2 * trust - mean_trust) / w.sum()
    value = (own - own @ w / divisor * growth) * w / trust / divisor
    size = (own_size + own_size @ w / divisor * (1 + np.abs(1 - growth))) * w / trust / divisor
    return by_input, within(value, relative * size + floor, aweights)


@gradient(covariance.corrcoef, observations)
def corrcoef(g: Array, input: Array) -> Expected:
    """A correlation is the product of two unit vectors, and neither can move along itself."""
    d, reach = _centred(input, np.ones(input.shape[-1]))
    norms, by_r = np.linalg.norm(d, axis=1, keepdims=True), np.atleast_2d(widen(g))
    units, both, sizes = d / norms, by_r + by_r.T, np.abs(by_r) + np.abs(by_r.T)
    value = (both @ units - np.sum(both * (units @ units.T), 1, keepdims=True) * units) / norms
    size = (sizes @ (reach / norms) + sizes.sum(1, keepdims=True) * reach / norms) / norms
    error = relative_error(4, d.shape[1] + len(d), input.dtype) * size + 4 * format_of(input.dtype).smallest
    return within(value.reshape(input.shape), error.reshape(input.shape), input)
