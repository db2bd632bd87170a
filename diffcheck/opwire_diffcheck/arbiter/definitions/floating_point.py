"""The ops on a float's form."""

from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input, of_two


def _ldexp(input: Any, other: Any) -> Any:
    if abs(other) > 2**20:
        raise ArithmeticError("the power is too large to form")
    return input * mp.power(2, other)


ELEMENTWISE: dict[str, Definition] = {
    "ldexp": _ldexp,
    "frexp": of_input(mp.frexp),
    "fmax": of_two(max),
    "fmin": of_two(min),
}
UNPROMOTED = ["ldexp"]
