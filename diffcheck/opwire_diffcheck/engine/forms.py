"""The other ways to reach an op: in place, into `out`, and through an operator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit.check import Aspect, Call, Check, Form
from opwire_diffcheck.records import Example

OPERATORS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "div": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "pow": "pow",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_left_shift": "lshift",
    "bitwise_right_shift": "rshift",
}


def request(check: Check, call: Call) -> tuple[str, tuple[Any, ...], Mapping[str, Any]]:
    """What a target is asked, for this case."""
    if check.aspect is Aspect.GRADIENT:
        kwargs = dict(call.kwargs)
        cotangents = kwargs.pop("cotangents")
        return "vjp", (check.op, call.args, kwargs, cotangents), {}
    if call.form is Form.IN_PLACE:
        return f"{check.op}_", call.args, call.kwargs
    if call.form is Form.OPERATOR:
        reflected = not isinstance(call.args[0], np.ndarray)
        return f"__{'r' * reflected}{OPERATORS[check.op]}__", call.args[:: -1 if reflected else 1], {}
    return check.op, call.args, call.kwargs


def call_of(example: Example) -> Call:
    """The case that an example records."""
    return Call(*example.args.values(), **example.kwargs).in_form(Form(example.form))
