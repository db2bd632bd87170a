"""Resizing, one axis and one pixel at a time."""

import math
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.definitions.pooling import adaptive_avg_pool
from opwire_diffcheck.arbiter.numbers import Definition, mp

_MOST_PIXELS = 60


def kernel(mode: str, distance: Any, a: float = -0.75) -> Any:
    d = abs(distance)
    if mode == "lanczos":
        return mp.sincpi(d) * mp.sincpi(d / 3) if d < 3 else 0
    if mode != "bicubic":
        return max(1 - d, 0)
    if d <= 1:
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0


def neighbours(mode: str, position: Any) -> list[tuple[int, Any]]:
    """The whole positions around one, each with its weight."""
    below, radius = int(mp.floor(position)), 2 if mode == "bicubic" else 1
    return [(at, kernel(mode, position - at)) for at in range(below - radius + 1, below + radius + 1)]


def _resized(rows: Any, count: int, step: Any, mode: str, aligned: bool, antialias: bool) -> Any:
    def pixel(position: Any) -> Any:
        if not antialias:
            return sum(
                rows[min(max(at, 0), len(rows) - 1)] * weight for at, weight in neighbours(mode, position)
            )
        weights = [kernel(mode, (position - at) / max(step, 1), -0.5) for at in range(len(rows))]
        return sum(row * weight for row, weight in zip(rows, weights, strict=True)) / sum(weights)

    return np.array([pixel(i * step if aligned else (i + 0.5) * step - 0.5) for i in range(count)])


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    if mode.startswith("nearest") or isinstance(input.flat[0], int):
        raise ArithmeticError("it only moves elements, or works in fixed point")
    space = input.shape[2:]
    factors = np.broadcast_to(scale_factor or 0, len(space)).tolist()
    counts = (
        np.broadcast_to(np.multiply(space, factors) if size is None else size, len(space))
        .astype(int)
        .tolist()
    )
    if max(input.size, math.prod([*input.shape[:2], *counts])) > _MOST_PIXELS / (1 + 2 * (mode == "lanczos")):
        raise ArithmeticError("too many pixels to be worth their time")
    if mode == "area":
        return adaptive_avg_pool(len(space), input, counts)
    for axis, (n, count, factor) in enumerate(zip(space, counts, factors, strict=True), 2):
        if align_corners:
            step = mp.mpf(n - 1) / max(count - 1, 1) * (count > 1)
        else:
            step = 1 / mp.mpf(factor) if factor and not recompute_scale_factor else mp.mpf(n) / count
        rows = _resized(np.moveaxis(input, axis, 0), count, step, mode, bool(align_corners), antialias)
        input = np.moveaxis(rows, 0, axis)
    return input


WHOLE: dict[str, Definition] = {"nn.functional.interpolate": _interpolate}
