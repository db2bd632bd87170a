"""Derivatives of elementwise arithmetic of a few steps."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks import compound
from opwire_diffcheck.checks.gradients.arithmetic import common_exponents, power_slopes
from opwire_diffcheck.checks.gradients.inputs import moderate, number_left, one_operand, two_tensors
from opwire_diffcheck.checks.kit import steps
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, stepped, transposed
from opwire_diffcheck.checks.kit.dtypes import FLOAT64
from opwire_diffcheck.checks.kit.steps import Computed


def three_tensors(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(3 * SHORT), stepped(draw.special(3 * SHORT)), draw.special(3 * SHORT))
    yield Call(*(draw.spread(7 * SHORT) for _ in range(3)))
    yield Call(
        transposed(moderate(draw, 3, 1, 5)), -moderate(draw, 4, 1), moderate(draw, *draw.pick([(), (5,)]))
    )


def with_value(draw: Draw) -> Iterator[Call]:
    yield Call(
        draw.ordinary(SHORT), moderate(draw, SHORT), -moderate(draw, SHORT), value=draw.pick([0.1, -2.5, 3])
    )


def number_weight(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(SHORT), draw.ordinary(SHORT), draw.pick([0, 1, 0.1, 0.9, -2.5]))


@derivative(compound.addcmul, three_tensors, with_value)
def addcmul(x: Computed, a: Computed, b: Computed, value: Computed) -> Slope:
    return 1, value * b, value * a


@derivative(compound.addcdiv, three_tensors, with_value)
def addcdiv(x: Computed, a: Computed, b: Computed, value: Computed) -> Slope:
    return 1, value / b, -value * (a / b / b)


@derivative(compound.lerp, three_tensors, number_weight)
def lerp(start: Computed, end: Computed, weight: Computed) -> Slope:
    return 1 - weight, weight, end - start


@derivative(compound.hypot, two_tensors)
def hypot(x: Computed, y: Computed) -> Slope:
    """The origin is the tip of a cone, where any slope from -1 to 1 will do."""
    radius = steps.hypot(x, y)
    slopes = ((it / radius).unless(radius == 0, 0) for it in (x, y))
    return tuple(replace(it, error=np.where(radius == 0, 1, np.fmin(it.error, 1))) for it in slopes)


@derivative(compound.square, one_operand)
def square(x: Computed) -> Slope:
    return 2 * x


@derivative(compound.float_power, two_tensors, number_left, common_exponents)
def float_power(x: Computed, y: Computed) -> Slope:
    return power_slopes(Computed.given(x.value, FLOAT64), Computed.given(y.value, FLOAT64))


@derivative(compound.deg2rad, one_operand)
def deg2rad(x: Computed) -> Slope:
    return Computed.given(math.pi, x.dtype) / 180


@derivative(compound.rad2deg, one_operand)
def rad2deg(x: Computed) -> Slope:
    return 180 / Computed.given(math.pi, x.dtype)
