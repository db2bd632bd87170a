"""Derivatives of exponentials, logarithms and their relatives."""

import math
from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import exponential
from opwire_diffcheck.checks.gradients.inputs import number_left, one_operand, two_tensors
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import Array, format_of, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.steps import Computed, larger, step_roundoff

_LN2, _LN10 = math.log(2), math.log(10)


def positive_numbers(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(SHORT), draw.pick([1, 2, 0.1]))


@derivative(exponential.exp, one_operand)
def exp(x: Computed) -> Slope:
    return np.exp(x)


@derivative(exponential.log, one_operand)
def log(x: Computed) -> Slope:
    return 1 / x


@derivative(exponential.log1p, one_operand)
def log1p(x: Computed) -> Slope:
    return 1 / (1 + x)


@derivative(exponential.sqrt, one_operand)
def sqrt(x: Computed) -> Slope:
    return 0.5 / np.sqrt(x)


@derivative(exponential.erf, one_operand)
def erf(x: Computed) -> Slope:
    return 2 / math.sqrt(math.pi) * np.exp(-x * x)


@derivative(exponential.sigmoid, one_operand)
def sigmoid(x: Computed) -> Slope:
    decay, output = np.exp(-np.abs(x)), 1 / (1 + np.exp(-x))
    return (decay / (1 + decay) ** 2).or_as(output * (1 - output))


@derivative(exponential.exp2, one_operand)
def exp2(x: Computed) -> Slope:
    return np.exp2(x) * _LN2


@derivative(exponential.expm1, one_operand)
def expm1(x: Computed) -> Slope:
    return np.exp(x).or_as(np.expm1(x) + 1)


@derivative(exponential.log2, one_operand)
def log2(x: Computed) -> Slope:
    return (1 / _LN2 / x).or_as(1 / (x * _LN2))


@derivative(exponential.log10, one_operand)
def log10(x: Computed) -> Slope:
    return (1 / _LN10 / x).or_as(1 / (x * _LN10))


@derivative(exponential.rsqrt, one_operand)
def rsqrt(x: Computed) -> Slope:
    root = 1 / np.sqrt(x)
    return -0.5 * root * root * root


@derivative(exponential.logaddexp, two_tensors)
def logaddexp(x: Computed, y: Computed) -> Slope:
    return _shares(np.exp, x - y)


@derivative(exponential.logaddexp2, two_tensors)
def logaddexp2(x: Computed, y: Computed) -> Slope:
    return _shares(np.exp2, x - y)


def _shares(power: np.ufunc, lead: Computed) -> Slope:
    """Each power's share of their sum."""
    total = 1 + power(-np.abs(lead))
    return tuple((power(-larger(lag, 0)) / total).or_as(1 / (1 + power(lag))) for lag in (-lead, lead))


@derivative(exponential.logit, one_operand, exponential.probabilities)
def logit(x: Computed, eps: Computed | None) -> Slope:
    slope = 1 / (x * (1 - x))
    for inside in () if eps is None else (x - eps, 1 - eps - x):
        slope = slope.unless(inside < 0, 0).unless(np.abs(inside.value) <= inside.error, np.nan)
    return slope


@derivative(exponential.xlogy, two_tensors, positive_numbers, number_left)
def xlogy(x: Computed, y: Computed) -> Slope:
    return np.log(y), x / y


@gradient(exponential.sinc, one_operand)
def sinc(g: Array, input: Array) -> Expected:
    """(cos(πx) - sinc(x)) / x, which cancels near zero, so its series takes over there."""
    x, roundoff = widen(input), step_roundoff(input.dtype)
    angle, is_small = np.pi * x, np.abs(x) < 0.25
    series = np.polyval([(-1) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(10, 0, -1)], angle**2)
    closed = (np.cos(np.pi * np.fmod(x, 2)) - exponential.normalised_sine(x)) / x
    slope = np.where(is_small, np.pi**2 * series * x, closed)
    # The angle's two roundings move the cosine, which has 4 roundoffs of its own. So has the sine.
    error = np.where(is_small, 0.0, np.fmin(roundoff * (2 * np.abs(angle) + 12), 3) / np.abs(x))
    error = np.abs(widen(g)) * (error + 8 * roundoff * np.abs(slope) + format_of(input.dtype).smallest)
    return within(widen(g) * slope, error, input)
