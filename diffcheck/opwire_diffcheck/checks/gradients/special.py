"""Derivatives of error functions, the normal distribution, and entropy."""

import math
from dataclasses import replace

import numpy as np
from scipy import special as scipy_special

from opwire_diffcheck.checks import special
from opwire_diffcheck.checks.gradients.inputs import number_left, number_right, one_operand, two_tensors
from opwire_diffcheck.checks.kit.conditioning import either, result_of, step, through_zero
from opwire_diffcheck.checks.kit.derivative import Slope, derivative
from opwire_diffcheck.checks.kit.steps import Computed

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


@derivative(special.erfc, one_operand, special.gaussian_tails)
def erfc(x: Computed) -> Slope:
    return -2 / _ROOT_PI * np.exp(-x * x)


@derivative(special.erfinv, one_operand, special.up_to_one)
def erfinv(x: Computed) -> Slope:
    y = result_of(special.erfinv, x)
    return _ROOT_PI / 2 * np.exp(y * y)


@derivative(special.erfcx, one_operand, special.gaussian_tails)
def erfcx(x: Computed) -> Slope:
    slope, small = 2 * (x * result_of(special.erfcx, x)) - 2 / _ROOT_PI, (1 / x.value) ** 2
    # The difference cancels as x grows, in float64 too.
    asymptotic = -small / _ROOT_PI * (1 - 3 / 2 * small + 15 / 4 * small**2)
    return replace(slope, value=np.where(x > 500, asymptotic, slope.value))


@derivative(special.ndtr, one_operand, special.gaussian_tails)
def ndtr(x: Computed) -> Slope:
    scaled = x * math.sqrt(0.5)
    return np.exp(-scaled * scaled) * (2 / _ROOT_PI) * 0.5 * math.sqrt(0.5)


@derivative(special.log_ndtr, one_operand, special.gaussian_tails)
def log_ndtr(x: Computed) -> Slope:
    """The density over ndtr. Both underflow in the left tail, where erfcx is their quotient."""
    scaled = step(scipy_special.erfcx, -x * math.sqrt(0.5))
    return either(
        x < -3, 2 / _ROOT_TAU / scaled, np.exp(-(result_of(special.log_ndtr, x) + x * x / 2)) / _ROOT_TAU
    )


@derivative(special.ndtri, one_operand, special.up_to_one)
def ndtri(x: Computed) -> Slope:
    y = result_of(special.ndtri, x)
    return _ROOT_TAU * np.exp(y * y / 2)


@derivative(special.entr, one_operand, special.up_to_one)
def entr(x: Computed) -> Slope:
    return through_zero(-(1 + np.log(x)))


@derivative(special.xlog1py, two_tensors, number_right, number_left)
def xlog1py(x: Computed, y: Computed) -> Slope:
    return np.log1p(y), x / (1 + y)
