"""Functions that are too slow to take with all of the arbiter's digits."""

import functools
from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition, mp, to_float

_VALUE_BITS, _SLOPE_BITS, _STEP_BITS = 100, 240, 80


def with_fewer_digits(function: Definition) -> Definition:
    """`function` at a float, and its tangent beside one, so that a finite difference still finds the slope.

    The last argument is the one that may have been nudged.
    """

    @functools.lru_cache(1)
    def value(*args: Any) -> Any:
        with mp.workprec(_VALUE_BITS):
            return function(*args)

    @functools.lru_cache(1)
    def slope(*args: Any) -> Any:
        *fixed, x = args
        with mp.workprec(_SLOPE_BITS):
            step = mp.ldexp(min(abs(x), 1), -_STEP_BITS)
            after, before = function(*fixed, x + step), function(*fixed, x - step)
            if not abs(after - before) > mp.ldexp(abs(after), _STEP_BITS - _SLOPE_BITS):
                raise ArithmeticError("too flat for these digits")
            return (after - before) / (2 * step)

    def tangent(*args: Any) -> Any:
        *fixed, x = args
        nearest = mp.mpf(to_float(x))
        try:
            return value(*fixed, nearest) + (x != nearest and (x - nearest) * slope(*fixed, nearest))
        except (ValueError, mp.NoConvergence) as error:
            raise ArithmeticError("at a pole, or beyond mpmath's methods") from error

    return tangent


def only_if(condition: Any) -> None:
    if not condition:
        raise ArithmeticError("outside the range where mpmath is quick and sure")
