"""Derivatives of the gamma function's relatives."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from opwire_diffcheck.checks import gamma
from opwire_diffcheck.checks.gradients.inputs import moderate, one_operand
from opwire_diffcheck.checks.kit.check import Call, Check
from opwire_diffcheck.checks.kit.conditioning import as_step, result_of, step, through_zero
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.domains import between
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, transposed
from opwire_diffcheck.checks.kit.dtypes import round_to
from opwire_diffcheck.checks.kit.gradient import not_by
from opwire_diffcheck.checks.kit.steps import Computed


def orders(draw: Draw) -> Iterator[Call]:
    yield Call(2, draw.pick([draw.ordinary(), draw.ordinary(2, 0), transposed(draw.ordinary(3, 5))]))
    for n in 0, 1, 2, draw.integer(3, 7):
        values = np.concatenate([draw.special(SHORT), draw.spread(SHORT), between(draw, -9, 9, SHORT)])
        yield Call(n, gamma.without_long_sums(values))


def shapes(draw: Draw) -> Iterator[Call]:
    a = round_to(np.exp2(draw.rng.uniform(-4, 4, 3 * SHORT)), draw.dtype)
    yield Call(
        a, np.concatenate([between(draw, 0, 30, SHORT), draw.special(SHORT), np.abs(draw.spread(SHORT))])
    )
    yield Call(moderate(draw, 3, 1), draw.laid_out(moderate(draw, SHORT)))
    yield Call(transposed(moderate(draw, 3, 5)), moderate(draw, 5))


def powers(draw: Draw) -> Iterator[Call]:
    for power in 2, 3, draw.pick([1.25, 4.5]):
        starts = np.concatenate([draw.special(SHORT), draw.spread(SHORT), between(draw, -9, 9, SHORT)])
        yield Call(power, gamma.without_long_sums(starts))
    yield Call(4, transposed(moderate(draw, 3, 5)))
    # Eighths, to which 1 is added exactly.
    yield Call(round_to(draw.indices(40, 3, 1) / 8 + 1.125, draw.dtype), draw.laid_out(moderate(draw, SHORT)))


def _by_other(check: Check) -> Check:
    """Torch has no gradient by the first operand."""
    return not_by(check, "input")


def _polygamma(n: int, x: Computed) -> Computed:
    return as_step(gamma.polygamma.reference(n, round_to(x.value, x.dtype)))


@derivative(gamma.lgamma, one_operand, gamma.zeros_and_poles)
def lgamma(x: Computed) -> Slope:
    return through_zero(result_of(gamma.digamma, x))


@derivative(gamma.digamma, one_operand, gamma.zeros_and_poles)
def digamma(x: Computed) -> Slope:
    return _polygamma(1, x)


@derivative(gamma.polygamma, orders)
def polygamma(n: Computed, x: Computed) -> Slope:
    return None, through_zero(_polygamma(int(n.value) + 1, x), x < 0)


def _density(a: Computed, x: Computed) -> Computed:
    """At x = 0 the domain ends."""
    density: Computed = np.exp((a - 1) * np.log(x) - x - step(special.gammaln, a))
    return density.unless(x == 0, np.nan)


@_by_other
@derivative(gamma.igamma, shapes)
def igamma(a: Computed, x: Computed) -> Slope:
    return np.nan, _density(a, x)


@_by_other
@derivative(gamma.igammac, shapes)
def igammac(a: Computed, x: Computed) -> Slope:
    return np.nan, -_density(a, x)


@_by_other
@derivative(gamma.zeta, powers)
def zeta(s: Computed, q: Computed) -> Slope:
    return np.nan, -s * as_step(
        gamma.zeta.reference(round_to(s.value + 1, q.dtype), round_to(q.value, q.dtype))
    )
