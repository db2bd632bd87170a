"""Turns a wrong output into an example that a person can read."""

from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks import Expected, Property
from opwire_diffcheck.checks.kit.dtypes import Array, is_inexact, round_to, widen
from opwire_diffcheck.engine.compare import allowed_error, ulp_error
from opwire_diffcheck.records import Example


def with_results(call: Example, expected: Expected | Property, actual: Array, wrong: Array | None) -> Example:
    example = replace(call, actual=actual, differs=wrong, detail=_detail(expected, actual, wrong))
    if isinstance(expected, Property):
        return example
    allowed = allowed_error(expected).copy() if is_inexact(expected.dtype) else None
    return replace(
        example,
        expected=round_to(expected.value, expected.dtype),
        allowed=allowed if allowed is not None and allowed.any() else None,
    )


def _detail(expected: Expected | Property, actual: Array, wrong: Array | None) -> str:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"expected {expected.dtype}{list(expected.shape)}, got {actual.dtype}{list(actual.shape)}"
    if wrong is None:
        return f"the {actual.size} elements are wrong as a whole"
    errors = np.zeros(actual.shape)
    if isinstance(expected, Expected) and is_inexact(expected.dtype):
        errors = ulp_error(expected, widen(actual))
    worst = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), actual.shape)
    line = f"got {actual[worst]!s}"
    if isinstance(expected, Expected):
        line = f"expected {round_to(expected.value, expected.dtype)[worst]!s}, {line}"
    if 0 < errors[worst] < 1e6:
        line += f" ({errors[worst]:,.1f} ULP off)"
    return f"at {list(map(int, worst))}: {line}" if actual.size > 1 else line
