"""The arbiter's arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import mpmath  # type: ignore[import-untyped]

mp = mpmath.mp.clone()
# Enough to add the smallest float64 to the largest, so sums and remainders are exact.
mp.prec = 2200

Definition = Callable[..., Any]


def of_input(function: Definition) -> Definition:
    return lambda input: function(input)


def of_two(function: Definition) -> Definition:
    return lambda input, other: function(input, other)


def require_small(input: Any, most: int) -> None:
    if not 0 < input.size <= most:
        raise ArithmeticError("no elements, or too many to be worth their time")


def trunc(x: Any) -> Any:
    return mp.sign(x) * mp.floor(abs(x))


def to_float(value: Any) -> float:
    """The nearest float64. mpmath's own conversion rounds a subnormal twice."""
    value = mp.mpf(value)
    if not mp.isfinite(value) or abs(value) >= 2.0**-1022:
        return float(value)
    return math.copysign(math.ldexp(int(mp.nint(mp.ldexp(value, 1074))), -1074), mp.sign(value))
