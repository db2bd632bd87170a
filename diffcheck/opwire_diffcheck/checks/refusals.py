"""Calls that have no right answer, so that any answer is a silent wrong value.

Only what is invalid under every convention is here. An integer over zero, say, is not: NumPy gives 0.
"""

from collections.abc import Callable, Iterator

import numpy as np

from opwire_diffcheck.checks.kit.check import Call, Form
from opwire_diffcheck.checks.kit.draw import Draw

_BROADCASTING = """
    add sub rsub mul div floor_divide remainder fmod pow copysign maximum minimum clamp_min clamp_max atan2
    eq ne gt ge lt le logical_and logical_or
    bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
"""
_DIM_BY_KEYWORD = "sum mean prod max min amax amin argmax argmin all any sort argsort squeeze unbind"
_DIM_BY_POSITION = "cumsum cumprod cummax cummin softmax unsqueeze"
_NEED_AN_ELEMENT = "max min argmax argmin"


def _at(*positions: int) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return np.array(positions, np.int64)


_Make = Callable[[Callable[..., np.ndarray]], Call]
_INVALID: list[tuple[str, _Make]] = [
    (_BROADCASTING, lambda x: Call(x(2, 3), x(2))),
    (_DIM_BY_KEYWORD, lambda x: Call(x(2, 3), dim=2)),
    (_DIM_BY_POSITION, lambda x: Call(x(2, 3), -4)),
    (_NEED_AN_ELEMENT, lambda x: Call(x(2, 0), dim=1)),
    ("zeros ones empty", lambda x: Call((2, -1), dtype=x().dtype)),
    ("matmul", lambda x: Call(x(2, 3), x(2, 3))),
    ("cross", lambda x: Call(x(4), x(4), dim=0)),
    ("reshape view", lambda x: Call(x(2, 3), (4, 2))),
    ("transpose", lambda x: Call(x(2, 3), 0, 2)),
    ("permute", lambda x: Call(x(2, 3), (0, 0))),
    ("flip", lambda x: Call(x(2, 3), (2,))),
    ("expand", lambda x: Call(x(2, 3), (2, 4))),
    ("cat stack", lambda x: Call([x(2, 3), x(2, 4)], dim=0)),
    ("getitem", lambda x: Call(x(3), 3)),
    ("getitem", lambda x: Call(x(3), _at(0, -4))),
    ("setitem", lambda x: Call(x(3), slice(0, 2), x(3))),
    ("gather index_select", lambda x: Call(x(3), 0, _at(0, 3))),
    ("scatter_add index_add", lambda x: Call(x(3), 0, _at(0, 3), x(2))),
    ("where", lambda x: Call(np.ones(2, bool), x(3), x(3))),
    ("masked_fill", lambda x: Call(x(3), np.ones(2, bool), 1)),
    ("topk", lambda x: Call(x(3), 4)),
]


def invalid_calls(op: str, draw: Draw) -> Iterator[Call]:
    for ops, make in _INVALID:
        if op in ops.split():
            yield make(draw.factors).in_form(Form.INVALID)
