"""Whether two numbers are close."""

from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition


def _isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return abs(input - other) <= atol + rtol * abs(other)


ELEMENTWISE: dict[str, Definition] = {"isclose": _isclose}
