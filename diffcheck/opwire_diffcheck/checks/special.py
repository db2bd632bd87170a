"""Error functions, the normal distribution, and entropy."""

import math

import numpy as np
from scipy import special

from opwire_diffcheck.checks.kit.bounds import elementary
from opwire_diffcheck.checks.kit.check import check
from opwire_diffcheck.checks.kit.conditioning import as_float, conditioned
from opwire_diffcheck.checks.kit.domains import WITHOUT_HALVES, around, between, exp_range, floats
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import FLOAT64, ORDERED, Array, Operand, round_to, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import binary, scalar_left, scalar_right, unary
from opwire_diffcheck.checks.kit.refusals import Invalid, shapes_clash


@floats
def gaussian_tails(draw: Draw) -> Array:
    """Out to where exp(-x² / 2) underflows."""
    exponents = widen(exp_range(draw))
    return round_to(np.sign(exponents) * np.sqrt(2 * np.abs(exponents)), draw.dtype)


@floats
def up_to_one(draw: Draw) -> list[Array]:
    return [between(draw, -1, 1), between(draw, 0, 1), around(draw, -1, 0.5, 1 / math.e, 1)]


@check(unary, gaussian_tails, dtypes=ORDERED)
def erfc(input: Array) -> Expected:
    # SciPy's rounds x², which costs it hundreds of float64's ULP in the tail.
    definition = np.vectorize(math.erfc, otypes=[float]) if input.dtype == FLOAT64 else special.erfc
    return elementary(definition, input, ulps=3)  # an exponential times a rational function


@check(unary, up_to_one, dtypes=ORDERED)
def erfinv(input: Array) -> Expected:
    return elementary(lambda x: np.copysign(special.erfinv(x), x), input)


@check(unary, gaussian_tails, dtypes=WITHOUT_HALVES, op="special.erfcx")
def erfcx(input: Array) -> Expected:
    x, dtype = as_float(input)
    value = special.erfcx(x)
    # A polynomial in 4 / (4 + x), whose two roundings count up to five times.
    # Below zero, exp magnifies the rounding of x².
    return conditioned(value, dtype, 12, np.where(x < 0, 2 * x * x, 0))


def normal_below(x: Array) -> Array:
    """SciPy's own gives up before its results are subnormal."""
    tail = special.erfcx(np.abs(x) / math.sqrt(2)) / 2 * np.exp(-x * x / 2)
    return np.where(x < -20, tail, special.ndtr(x))


@check(unary, gaussian_tails, dtypes=ORDERED, op="special.ndtr")
def ndtr(input: Array) -> Expected:
    x, dtype = as_float(input)
    value = normal_below(x)
    # As erfc, whose tail magnifies the two roundings in x / √2 by x².
    return conditioned(value, dtype, 6, np.where(x < 0, 2 * x * x, 0))


@check(unary, gaussian_tails, dtypes=WITHOUT_HALVES, op="special.log_ndtr")
def log_ndtr(input: Array) -> Expected:
    x, dtype = as_float(input)
    value = np.where(x > 0, np.log1p(-normal_below(-x)), special.log_ndtr(x))
    # As ndtr of -x, and then a logarithm.
    return conditioned(value, dtype, 8, np.where(x > 0, 2 * x * x, 0)).either_zero()


@check(unary, up_to_one, dtypes=WITHOUT_HALVES, op="special.ndtri")
def ndtri(input: Array) -> Expected:
    # Two logarithms, a root and a rational function, in a difference that doubles their errors.
    return elementary(special.ndtri, input, ulps=8)


@check(unary, up_to_one, dtypes=ORDERED, op="special.entr")
def entr(input: Array) -> Expected:
    return elementary(special.entr, input, ulps=4).either_zero()  # a logarithm and a product


@check(binary, scalar_right, scalar_left, dtypes=ORDERED, op="special.xlog1py")
def xlog1py(input: Operand, other: Operand) -> Expected:
    def definition(x: Array, y: Array) -> Array:
        return np.where((x == 0) & ~np.isnan(y), 0.0, x * np.log1p(y))

    return elementary(definition, input, other, ulps=4)  # a logarithm and a product


INVALID: Invalid = [("special.xlog1py", shapes_clash)]
