"""Derivatives of exponentials, logarithms and their relatives."""

import math

import numpy as np

from opwire_diffcheck.checks import exponential
from opwire_diffcheck.checks.gradients.inputs import one_operand
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.steps import Computed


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
