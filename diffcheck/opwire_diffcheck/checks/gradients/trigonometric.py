"""Derivatives of the circular and hyperbolic functions, and of their inverses."""

import numpy as np

from opwire_diffcheck.checks import trigonometric
from opwire_diffcheck.checks.gradients.inputs import one_operand, two_tensors
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.steps import Computed, hypot


@derivative(trigonometric.sin, one_operand)
def sin(x: Computed) -> Slope:
    return np.cos(x)


@derivative(trigonometric.cos, one_operand)
def cos(x: Computed) -> Slope:
    return -np.sin(x)


@derivative(trigonometric.tan, one_operand)
def tan(x: Computed) -> Slope:
    return 1 + np.tan(x) ** 2


@derivative(trigonometric.asin, one_operand)
def asin(x: Computed) -> Slope:
    return 1 / np.sqrt(_one_minus_square(x))


@derivative(trigonometric.acos, one_operand)
def acos(x: Computed) -> Slope:
    return -1 / np.sqrt(_one_minus_square(x))


@derivative(trigonometric.atan, one_operand)
def atan(x: Computed) -> Slope:
    return 1 / (1 + x * x)


@derivative(trigonometric.sinh, one_operand)
def sinh(x: Computed) -> Slope:
    return np.cosh(x)


@derivative(trigonometric.cosh, one_operand)
def cosh(x: Computed) -> Slope:
    return np.sinh(x)


@derivative(trigonometric.tanh, one_operand)
def tanh(x: Computed) -> Slope:
    return (np.cosh(x) ** -2).or_as(1 - np.tanh(x) ** 2)


@derivative(trigonometric.asinh, one_operand)
def asinh(x: Computed) -> Slope:
    return (1 / hypot(x, 1)).or_as(1 / np.sqrt(x * x + 1))


@derivative(trigonometric.acosh, one_operand)
def acosh(x: Computed) -> Slope:
    return (1 / np.sqrt(x - 1) / np.sqrt(x + 1)).or_as(1 / np.sqrt(x * x - 1))


@derivative(trigonometric.atanh, one_operand)
def atanh(x: Computed) -> Slope:
    return 1 / _one_minus_square(x)


@derivative(trigonometric.atan2, two_tensors)
def atan2(y: Computed, x: Computed) -> Slope:
    radius = hypot(x, y)
    return x / radius / radius, -y / radius / radius


def _one_minus_square(x: Computed) -> Slope:
    return ((1 - x) * (1 + x)).or_as(1 - x * x)
