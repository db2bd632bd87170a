"""Gradients of maxima: each cotangent goes to its window's largest element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opwire_diffcheck.checks import max_pooling
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Check
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.steps import step_roundoff
from opwire_diffcheck.checks.kit.windows import Windows
from opwire_diffcheck.checks.max_pooling import evenly, regular, winners


def _sent_back(g: Array, input: Array, windows: Windows) -> Expected:
    """Equal elements may share a cotangent in any way that keeps their channel's sum."""
    largest, wins = winners(input, windows)
    weights = wins * windows.flat(widen(g))[..., None]
    rivals = wins.sum(-1, keepdims=True)
    even = windows.scatter(weights / np.maximum(rivals, 1))
    low, high = (windows.scatter(limit(weights, 0)) for limit in (np.minimum, np.maximum))
    count, is_tied = windows.scatter(wins * 1.0), windows.scatter(wins * (rivals > 1) * 1.0) > 0
    # Which windows a tied element wins is open, so each of its additions may be rounded.
    slack = is_tied * (count + 1) * step_roundoff(input.dtype) * (high - low)
    space = tuple(range(-len(windows.space), 0))

    def is_a_share(actual: Array) -> Any:
        surplus = np.where(is_tied, actual - even, 0).sum(space, keepdims=True)
        adds_up = np.abs(surplus) <= slack.sum(space, keepdims=True)
        return is_tied & adds_up & (actual >= low - slack) & (actual <= high + slack)

    error = np.where(count > 1, gamma(count, input.dtype) * (high - low), 0.0)
    beside_nan = windows.scatter(np.isnan(largest)[..., None] * 1.0) > 0
    return within(even, error, input).or_any(is_a_share).unspecified(beside_nan)


def _with_gradient(check: Check, rank: int, windows_of: Callable[..., Windows]) -> Check:
    @gradient(check)
    def product(g: Array, input: Array, *args: Any, return_indices: bool = False, **options: Any) -> Expected:
        return _sent_back(g, input, windows_of(rank, input, *args, **options))

    return product


max_pool1d = _with_gradient(max_pooling.max_pool1d, 1, regular)
max_pool2d = _with_gradient(max_pooling.max_pool2d, 2, regular)
max_pool3d = _with_gradient(max_pooling.max_pool3d, 3, regular)
adaptive_max_pool1d = _with_gradient(max_pooling.adaptive_max_pool1d, 1, evenly)
adaptive_max_pool2d = _with_gradient(max_pooling.adaptive_max_pool2d, 2, evenly)
