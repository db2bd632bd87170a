"""Tensors made from numbers, beyond the core's."""

from typing import Any

from opwire_diffcheck.arbiter.definitions import core
from opwire_diffcheck.arbiter.numbers import Definition, mp, trunc


def _logspace(place: int, start: Any, end: Any, steps: int, base: float = 10.0, dtype: Any = None) -> Any:
    value = mp.power(base, core.SEQUENCES["linspace"](place, start, end, steps))
    return trunc(value) if dtype is not None and dtype.kind in "iu" else value


SEQUENCES: dict[str, Definition] = {"logspace": _logspace}
