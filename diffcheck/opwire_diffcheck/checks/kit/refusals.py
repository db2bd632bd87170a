"""Calls that have no right answer, so that any answer is a silent wrong value.

A family lists its own as `INVALID`: pairs of ops, parted by spaces, and a function that makes such a call.
Only what is invalid under every convention belongs there. An integer over zero, say, does not: NumPy gives 0.
"""

import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from opwire_diffcheck.checks.kit.check import Call, Check, Form
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import INT64, Array

Tensors: TypeAlias = Callable[..., Array]
"""Takes a shape."""
Invalid: TypeAlias = list[tuple[str, Callable[[Tensors], Call]]]


def shapes_clash(x: Tensors) -> Call:
    return Call(x(2, 3), x(2))


def no_such_dim(x: Tensors) -> Call:
    return Call(x(2, 3), dim=2)


def no_such_required_dim(x: Tensors) -> Call:
    return Call(x(2, 3), -4)


def at(*positions: int) -> Array:
    return np.array(positions, INT64)


def invalid_calls(check: Check, draw: Draw) -> Iterator[Call]:
    listed: Invalid = getattr(sys.modules.get(f"opwire_diffcheck.checks.{check.family}"), "INVALID", [])
    for ops, make in listed:
        if check.op in ops.split():
            yield make(draw.factors).in_form(Form.INVALID)
