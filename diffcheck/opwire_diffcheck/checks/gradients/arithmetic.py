"""Derivatives of sums, products, quotients, powers, signs and extremes."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import arithmetic
from opwire_diffcheck.checks.gradients.inputs import (
    moderate,
    number_left,
    number_right,
    one_operand,
    two_tensors,
)
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, special_values
from opwire_diffcheck.checks.kit.steps import Computed, larger


def with_alpha(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(3, 7), draw.ordinary(7), alpha=draw.number())


def rounded_divisions(draw: Draw) -> Iterator[Call]:
    for mode in "floor", "trunc":
        yield Call(draw.special(SHORT), draw.special(SHORT), rounding_mode=mode)


def common_exponents(draw: Draw) -> Iterator[Call]:
    """Those for which a kernel takes a shortcut, in the power or in its derivative."""
    for exponent in 0, 2, draw.pick([1, 3, 4]), draw.pick([0.5, 1.5, -0.5, -1, -2]):
        yield Call(np.concatenate([special_values(draw.dtype), draw.spread(SHORT)]), exponent)


def intervals(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(SHORT), min=draw.special(SHORT), max=draw.special(SHORT))
    yield Call(draw.tied(3, SHORT), max=draw.tied(3, SHORT), min=draw.tied(3, SHORT))
    yield Call(draw.ordinary(4, 5), min=-moderate(draw, 5), max=moderate(draw, 4, 1))
    yield Call(draw.special(SHORT), min=-1, max=draw.pick([2, 0.1, -3]))
    for limit in "min", "max":
        yield Call(draw.laid_out(draw.tied(5, 14)), **{limit: draw.pick([1, draw.tied(14)])})


@derivative(arithmetic.add, two_tensors, number_right, number_left, with_alpha)
def add(x: Computed, y: Computed, alpha: Computed) -> Slope:
    return 1, alpha


@derivative(arithmetic.sub, two_tensors, number_right, number_left, with_alpha)
def sub(x: Computed, y: Computed, alpha: Computed) -> Slope:
    return 1, -alpha


@derivative(arithmetic.rsub, two_tensors, number_right, with_alpha)
def rsub(x: Computed, y: Computed, alpha: Computed) -> Slope:
    return -alpha, 1


@derivative(arithmetic.mul, two_tensors, number_right, number_left)
def mul(x: Computed, y: Computed) -> Slope:
    return y, x


@derivative(arithmetic.div, two_tensors, number_right, number_left, rounded_divisions)
def div(x: Computed, y: Computed, rounding_mode: str | None) -> Slope:
    return (0, 0) if rounding_mode else (1 / y, -x / y / y)


@derivative(arithmetic.remainder, two_tensors, number_right)
def remainder(x: Computed, y: Computed) -> Slope:
    return 1, -(x // y).or_as(np.floor(x / y))


@derivative(arithmetic.fmod, two_tensors, number_right)
def fmod(x: Computed, y: Computed) -> Slope:
    return 1, -np.trunc(x / y)


def power_slopes(x: Computed, y: Computed) -> Slope:
    # The sign comes from y itself: y - 1 may round, and lose its parity.
    sign = np.where((x < 0) & (y.value % 2 == 0), -1, 1)
    by_base = (y * np.abs(x) ** (y - 1) * sign).unless(y == 0, 0)
    by_exponent = (x**y * np.log(x)).unless((x == 0) & (y > 0), 0)
    return by_base, by_exponent


pow = derivative(arithmetic.pow, two_tensors, number_left, common_exponents)(power_slopes)


@derivative(arithmetic.neg, one_operand)
def neg(x: Computed) -> Slope:
    return -1


@derivative(arithmetic.positive, one_operand)
def positive(x: Computed) -> Slope:
    return 1


@derivative(arithmetic.reciprocal, one_operand)
def reciprocal(x: Computed) -> Slope:
    return -((1 / x) ** 2)


@derivative(arithmetic.abs, one_operand)
def abs(x: Computed) -> Slope:
    return kink(x, -1, 1)


@derivative(arithmetic.sign, one_operand)
def sign(x: Computed) -> Slope:
    return 0


@derivative(arithmetic.copysign, two_tensors, number_right)
def copysign(x: Computed, y: Computed) -> Slope:
    sign = np.where(np.isnan(y), np.nan, np.copysign(1, y.value))
    return kink(x, -sign, sign), 0


@derivative(arithmetic.maximum, two_tensors)
def maximum(x: Computed, y: Computed) -> Slope:
    return kink(x - y, 0, 1), kink(x - y, 1, 0)


@derivative(arithmetic.minimum, two_tensors)
def minimum(x: Computed, y: Computed) -> Slope:
    return kink(x - y, 1, 0), kink(x - y, 0, 1)


@derivative(arithmetic.clamp, intervals)
def clamp(x: Computed, min: Computed | None, max: Computed | None) -> Slope:
    low, high = -np.inf if min is None else min, np.inf if max is None else max
    over = larger(x, low) - high
    return kink(over, kink(x - low, 0, 1), 0), kink(over, kink(x - low, 1, 0), 0), kink(over, 0, 1)


@derivative(arithmetic.clamp_min, two_tensors, number_right)
def clamp_min(x: Computed, min: Computed) -> Slope:
    return kink(x - min, 0, 1), kink(x - min, 1, 0)


@derivative(arithmetic.clamp_max, two_tensors, number_right)
def clamp_max(x: Computed, max: Computed) -> Slope:
    return kink(x - max, 1, 0), kink(x - max, 0, 1)
