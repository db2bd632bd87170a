"""Gradients of averages: each cotangent is shared out over its window."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opwire_diffcheck.checks import pooling
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Check
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.windows import Windows
from opwire_diffcheck.checks.pooling import adaptive_averages, averages, division_steps, evenly, regular


def _shared_out(check: Check, rank: int, windows_of: Callable[..., tuple[Windows, Any]]) -> Check:
    @gradient(check, partial(adaptive_averages if windows_of is evenly else averages, rank))
    def product(g: Array, input: Array, *args: Any, **options: Any) -> Expected:
        windows, divisor = windows_of(rank, input, *args, **options)
        shares = windows.flat(widen(g) / divisor)[..., None]
        steps = windows.scatter(np.ones(windows.sources.shape)) + division_steps(windows)
        error = gamma(steps, input.dtype) * windows.scatter(np.abs(shares))
        return within(windows.scatter(shares), error, input)

    return product


avg_pool1d = _shared_out(pooling.avg_pool1d, 1, regular)
avg_pool2d = _shared_out(pooling.avg_pool2d, 2, regular)
avg_pool3d = _shared_out(pooling.avg_pool3d, 3, regular)
adaptive_avg_pool1d = _shared_out(pooling.adaptive_avg_pool1d, 1, evenly)
adaptive_avg_pool2d = _shared_out(pooling.adaptive_avg_pool2d, 2, evenly)
