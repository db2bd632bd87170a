"""Derivatives of the modified Bessel functions. Torch has none for J and Y."""

from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks import bessel
from opwire_diffcheck.checks.gradients.inputs import one_operand
from opwire_diffcheck.checks.kit.check import Check
from opwire_diffcheck.checks.kit.conditioning import corner, either, result_of, through_zero
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.dtypes import FLOAT32, FLOAT64, Array
from opwire_diffcheck.checks.kit.steps import Computed

# From here on, the series below has more digits than a difference that cancels.
_FAR = 2000


def _shortfall(size: Array) -> Array:
    """1 - I1 / I0, for a large argument."""
    return np.asarray(np.polynomial.polynomial.polyval(1 / size, [0, 1 / 2, 1 / 8, 1 / 8, 25 / 128, 13 / 32]))


def _without_halves(check: Check) -> Check:
    """Torch has the values in 16 bits, but not the gradient."""
    assert check.gradient
    return replace(check, gradient=replace(check.gradient, dtypes=(FLOAT32, FLOAT64)))


@derivative(bessel.i0, one_operand, bessel.growth)
def i0(x: Computed) -> Slope:
    return result_of(bessel.i1, x)


@derivative(bessel.i0e, one_operand, bessel.growth)
def i0e(x: Computed) -> Slope:
    zeroth, first, size = result_of(bessel.i0e, x), result_of(bessel.i1e, x), np.abs(x.value)
    slope = corner(x, first + zeroth, first - zeroth)
    far = -np.sign(x.value) * zeroth.value * _shortfall(size)
    return replace(slope, value=np.where(size > _FAR, far, slope.value))


def _over_x(first: Computed, x: Computed) -> Computed:
    """I1 / x tends to 1 / 2, and a subnormal I1 has too few digits to show it."""
    return either(np.abs(x.value) < 1e-30, 0.5, first * (1 / x))


@_without_halves
@derivative(bessel.i1, one_operand, bessel.growth)
def i1(x: Computed) -> Slope:
    return result_of(bessel.i0, x) - _over_x(result_of(bessel.i1, x), x)


@_without_halves
@derivative(bessel.i1e, one_operand, bessel.growth)
def i1e(x: Computed) -> Slope:
    zeroth, first, size = result_of(bessel.i0e, x), result_of(bessel.i1e, x), np.abs(x.value)
    slope = through_zero(zeroth - (np.abs(first) + _over_x(first, x)), size < 2)
    far = zeroth.value * (_shortfall(size) - (1 - _shortfall(size)) / size)
    return replace(slope, value=np.where(size > _FAR, far, slope.value))
