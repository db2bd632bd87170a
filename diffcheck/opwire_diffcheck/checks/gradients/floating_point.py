"""Derivatives of the ops on a float's form."""

import math
from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import floating_point
from opwire_diffcheck.checks.gradients.inputs import one_operand, two_tensors
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import INT32, Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.steps import Computed


def integer_exponents(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(SHORT), draw.rng.integers(-12, 35, SHORT, INT32))


@derivative(floating_point.ldexp, two_tensors, integer_exponents)
def ldexp(x: Computed, y: Computed) -> Slope:
    return np.exp2(y), x * np.exp2(y) * math.log(2)


@derivative(floating_point.frexp, one_operand)
def frexp(x: Computed) -> Slope:
    return np.where(x == 0, np.nan, np.ldexp(1.0, -np.frexp(x.value)[1]))


@derivative(floating_point.nextafter, two_tensors)
def nextafter(x: Computed, towards: Computed) -> Slope:
    """It is `x`, but for a last bit. Where the two are equal, it jumps."""
    gap = x - towards
    at_jump = np.where(np.isfinite(gap.value) & (np.abs(gap.value) <= gap.error), np.nan, 0)
    return 1 + at_jump, at_jump


@gradient(floating_point.nan_to_num, one_operand, floating_point.replacements)
def nan_to_num(g: Array, input: Array, **replacements: float) -> Expected:
    return within(np.where(np.isfinite(input), widen(g), 0), 0.0, input)


@derivative(floating_point.fmax, two_tensors)
def fmax(x: Computed, y: Computed) -> Slope:
    lead = _lead(x, y)
    return kink(lead, 0, 1), kink(lead, 1, 0)


@derivative(floating_point.fmin, two_tensors)
def fmin(x: Computed, y: Computed) -> Slope:
    lead = _lead(-x, -y)
    return kink(lead, 0, 1), kink(lead, 1, 0)


def _lead(x: Computed, y: Computed) -> Computed:
    """Positive where `x` is the larger, or `y` is NaN."""
    lead: Computed = x - y
    return lead.unless(np.isnan(y), 1).unless(np.isnan(x), -1)
