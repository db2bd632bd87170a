"""Counts in bins."""

import bisect
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp


def _bincount(input: Any, weights: Any = None, minlength: int = 0) -> Any:
    totals = np.zeros(max([minlength, *(input + 1)]), object)
    np.add.at(totals, input.astype(int), 1 if weights is None else weights)
    return totals


def _equal_edges(input: Any, bins: int, ends: Any, room: float) -> Any:
    low, high = map(mp.mpf, ends or ((input.min(), input.max()) if input.size else (0, 1)))
    low, high = (low - room, high + room) if low == high else (low, high)
    return np.array([low + (high - low) * step / bins for step in range(bins + 1)])


def _binned(input: Any, edges: Any, weight: Any = None) -> Any:
    if input.size > 400:
        raise ArithmeticError("too many to be worth their time")
    totals = np.full(len(edges) - 1, mp.zero)
    for place, value in np.ndenumerate(input):
        if edges[0] <= value <= edges[-1]:
            totals[bisect.bisect_right(edges[1:-1], value)] += 1 if weight is None else weight[place]
    return totals


def _histc(input: Any, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    return _binned(input, _equal_edges(input, bins, None if min == max else (min, max), 1))


def _histogram(
    input: Any, bins: Any = 100, range: Any = None, weight: Any = None, density: bool = False
) -> Any:
    edges = _equal_edges(input, bins, range, 0.5) if isinstance(bins, int) else bins
    totals = _binned(input, edges, weight)
    return totals / totals.sum() / np.diff(edges) if density else totals, edges


WHOLE: dict[str, Definition] = {"bincount": _bincount, "histc": _histc, "histogram": _histogram}
