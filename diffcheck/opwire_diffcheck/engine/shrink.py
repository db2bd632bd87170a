"""Makes a failing case smaller."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import Call, Check
from opwire_diffcheck.checks.kit.dtypes import widen
from opwire_diffcheck.engine.judge import Failure, Judgement
from opwire_diffcheck.records import Example

_LENGTHS = (1, 8, 16, 32, 64)
"""A fault in vector code needs a full register or two."""


def shrink(check: Check, failure: Failure, judge: Callable[[Call], Judgement]) -> Failure:
    """The first smaller call that fails for the same cause, or else the failure as it is."""
    for call in _smaller_calls(failure.example):
        if not _is_valid(check, call):
            break
        for smaller in judge(call).failures:
            if smaller.cause == failure.cause:
                return smaller
    return failure


def _smaller_calls(example: Example) -> Iterator[Call]:
    """Calls on the worst element's operands alone, as though the op worked element by element."""
    wrong, expected, actual = example.differs, example.expected, example.actual
    if wrong is None or expected is None or actual is None:
        return
    tensors = [it for it in (*example.args.values(), *example.kwargs.values()) if isinstance(it, np.ndarray)]
    if not tensors or not all(_broadcasts(tensor.shape, wrong.shape) for tensor in tensors):
        return
    with np.errstate(all="ignore"):
        distance = np.abs(widen(actual).astype(complex) / widen(expected) - 1)
    worst = np.unravel_index(np.argmax(np.where(wrong, distance, -1)), wrong.shape)

    def repeated(value: Any, length: int) -> Any:
        if not isinstance(value, np.ndarray) or value.ndim == 0:
            return value
        return np.full(length, np.broadcast_to(value, wrong.shape)[worst], value.dtype)

    for length in _LENGTHS:
        if length < wrong.size:
            kwargs = {name: repeated(value, length) for name, value in example.kwargs.items()}
            yield Call(*(repeated(value, length) for value in example.args.values()), **kwargs)


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(length in (1, other) for length, other in pairs)


def _is_valid(check: Check, call: Call) -> bool:
    """A call that the reference cannot answer never reaches the target."""
    try:
        with np.errstate(all="ignore"):
            check.reference(*call.args, **call.kwargs)
    except Exception:
        return False
    return True
