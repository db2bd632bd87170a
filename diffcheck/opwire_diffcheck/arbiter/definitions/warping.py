"""Sampling, one point at a time."""

import itertools
import math
from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.definitions.resampling import neighbours
from opwire_diffcheck.arbiter.numbers import Definition, mp

_MOST_TERMS = 100


def _grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    terms = (
        math.prod([*input.shape[:2], *grid.shape[1:-1]]) * (4 if mode == "bicubic" else 2) ** grid.shape[-1]
    )
    if mode == "nearest" or terms > _MOST_TERMS:
        raise ArithmeticError("it only moves elements, or has too many terms to be worth their time")

    def brought_in(position: Any, n: int) -> Any:
        if padding_mode == "reflection" and (width := n - bool(align_corners)):
            edge = 0 if align_corners else -0.5
            position = edge + width - abs((mp.mpf(position) - edge) % (2 * width) - width)
        return position if padding_mode == "zeros" else min(max(position, 0), n - 1)

    def taps(coordinate: Any, n: int) -> list[tuple[int, Any]]:
        """A line is drawn where the point is brought in to; a cubic through its pixels, each brought in."""
        position = (coordinate + 1) / 2 * (n - 1) if align_corners else ((coordinate + 1) * n - 1) / 2
        if mode == "bicubic":
            found = [(int(brought_in(at, n)), weight) for at, weight in neighbours(mode, position)]
        else:
            found = neighbours(mode, brought_in(position, n))
        return [(at, weight) for at, weight in found if 0 <= at < n]

    result = np.zeros((*input.shape[:2], *grid.shape[1:-1]), object)
    for image, *point in np.ndindex(grid.shape[:-1]):
        for corner in itertools.product(*map(taps, grid[image, *point][::-1], input.shape[2:])):
            pixel, weights = zip(*corner, strict=True)
            result[image, :, *point] += input[image, :, *pixel] * mp.fprod(weights)
    return result


WHOLE: dict[str, Definition] = {"nn.functional.grid_sample": _grid_sample}
