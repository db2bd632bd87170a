"""Bessel functions."""

from collections.abc import Callable

import numpy as np
from scipy import special

from opwire_diffcheck.checks.kit.bounds import elementary, roundoff
from opwire_diffcheck.checks.kit.check import check
from opwire_diffcheck.checks.kit.conditioning import as_float, conditioned
from opwire_diffcheck.checks.kit.domains import WITHOUT_HALVES, around, between, exp_range, floats
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import ORDERED, Array
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import unary

# A Chebyshev sum, whose terms' sizes add up to 7 times its value for I0, and 30 times for I1 / x.
_I0_ULPS, _I1_ULPS = 12, 32


@floats
def growth(draw: Draw) -> list[Array]:
    """Kernels change their method at 8."""
    return [between(draw, -12, 12), around(draw, 8), exp_range(draw)]


@floats
def waves(draw: Draw) -> list[Array]:
    """Kernels change their method at 5."""
    zeros = np.concatenate([special.jn_zeros(0, 2), special.jn_zeros(1, 2), special.yn_zeros(0, 2)])
    return [between(draw, -5, 40), around(draw, 5, *zeros, *special.yn_zeros(1, 2))]


def _unscaled(scaled: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """In two steps, since exp(|x|) overflows before the function does."""

    def definition(x: Array) -> Array:
        half = np.exp(np.abs(x) / 2)
        return np.where(np.isinf(x), np.copysign(x, scaled(x)), scaled(x) * half * half)

    return definition


@check(unary, growth, dtypes=ORDERED)
def i0(input: Array) -> Expected:
    return elementary(_unscaled(special.i0e), input, ulps=_I0_ULPS)


@check(unary, growth, dtypes=ORDERED, op="special.i0e")
def i0e(input: Array) -> Expected:
    return elementary(special.i0e, input, ulps=_I0_ULPS)


def _i1e(x: Array) -> Array:
    return np.asarray(np.copysign(special.i1e(x), x))


@check(unary, growth, dtypes=ORDERED, op="special.i1")
def i1(input: Array) -> Expected:
    return elementary(_unscaled(_i1e), input, ulps=_I1_ULPS).either_zero()


@check(unary, growth, dtypes=ORDERED, op="special.i1e")
def i1e(input: Array) -> Expected:
    return elementary(_i1e, input, ulps=_I1_ULPS).either_zero()


def _cylinder(order: int, x: Array) -> tuple[Array, Array]:
    """J and Y, from zero up. Far out, SciPy's lose their phase when they subtract from x."""
    j, y = (special.j1(x), special.y1(x)) if order else (special.j0(x), special.y0(x))
    if order:
        j, y = np.where(x < 1e-100, [x / 2, -2 / np.pi / x], [j, y])  # SciPy's steps leave the range
    turn = np.exp(-1j * np.pi * (order / 2 + 1 / 4)) * (1 + 1j * ((4 * order - 1) / 8 / x))
    hankel = np.where(np.isinf(x), 0, np.sqrt(2 / np.pi) / np.sqrt(x) * np.exp(1j * x) * turn)
    return np.where(x > 1e8, hankel.real, j), np.where(x > 1e8, hankel.imag, y)


def _wave(kind: str, order: int, input: Array) -> Expected:
    """Two roundings of the phase x move a wave by up to 2x times its amplitude, also where it is zero."""
    x, dtype = as_float(input)
    size = np.abs(x)
    j, y = _cylinder(order, size)
    amplitude = np.hypot(j, y)
    if kind == "j":
        value, amplitude = (
            np.where(x < 0, (-1) ** order * j, j),
            np.fmin(amplitude, np.minimum(size, 1) ** order),
        )
    else:
        value = np.where(x < 0, np.nan, y)
    # The rest is for a quotient of polynomials. No shift takes a wave further than from crest to trough.
    roundoffs = np.minimum(16 + 2 * size, 2.01 / roundoff(dtype))
    return conditioned(value, dtype, 2, roundoffs, of=amplitude).either_zero()


@check(unary, waves, dtypes=WITHOUT_HALVES, op="special.bessel_j0")
def bessel_j0(input: Array) -> Expected:
    return _wave("j", 0, input)


@check(unary, waves, dtypes=WITHOUT_HALVES, op="special.bessel_j1")
def bessel_j1(input: Array) -> Expected:
    return _wave("j", 1, input)


@check(unary, waves, dtypes=WITHOUT_HALVES, op="special.bessel_y0")
def bessel_y0(input: Array) -> Expected:
    return _wave("y", 0, input)


@check(unary, waves, dtypes=WITHOUT_HALVES, op="special.bessel_y1")
def bessel_y1(input: Array) -> Expected:
    return _wave("y", 1, input)
