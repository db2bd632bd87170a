"""Gradients of sampling: by the image the same weights, transposed, and by the points the filter's slope."""

from collections.abc import Sequence

import numpy as np

from opwire_diffcheck.checks import warping
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.filters import CUBIC_SLOPE, LINEAR_SLOPE, Weights, weighted
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.warping import FILTERS, Axis, at_points, axes_of, joined, samples


@gradient(warping.grid_sample, samples)
def grid_sample(
    g: Array,
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Answer:
    axes = axes_of(input, grid, padding_mode, align_corners)
    g = g.reshape(*g.shape[:2], axes[0].positions.shape[1])
    weights = [
        Weights.picking(it.nearest(), it.length) if mode == "nearest" else it.weights(FILTERS[mode])
        for it in axes
    ]
    by_input = weighted(lambda each, g: (g @ joined(each)).reshape(input.shape), weights, g, input.dtype)
    is_lost = np.any([it.is_lost for it in axes], 0)
    by_input = by_input.unspecified(is_lost.any(1).reshape(-1, *[1] * (input.ndim - 1)))
    if mode == "nearest":
        return by_input, within(0.0, 0.0, grid)
    slopes = [_along(place, axes, weights, widen(g), input, mode) for place in reversed(range(len(axes)))]
    value, error = (np.stack(each, -1).reshape(grid.shape) for each in zip(*slopes, strict=True))
    return by_input, within(value, error, grid).unspecified(is_lost.reshape(*grid.shape[:-1], 1))


def _along(
    place: int, axes: Sequence[Axis], weights: Sequence[Weights], g: Array, input: Array, mode: str
) -> tuple[Array, Array]:
    """The gradient by one coordinate, and its error. It is open at a line's kink."""
    axis, weights = axes[place], list(weights)
    weights[place] = axis.weights(CUBIC_SLOPE if mode == "bicubic" else LINEAR_SLOPE)
    # All the channels' terms may be added in one run, and each is scaled twice more.
    others = (input.shape[1] - 1) * (2 * FILTERS[mode].radius) ** len(axes)
    slope = weighted(at_points, weights, input, input.dtype, steps=others + 2)
    scale = (axis.length - axis.aligned) / 2
    at_kink = (
        (mode == "bilinear") & (np.abs(axis.positions - np.rint(axis.positions)) <= axis.drift) & (scale > 0)
    )
    return np.where(at_kink, np.nan, scale * (g * slope.value).sum(1)), scale * (np.abs(g) * slope.error).sum(
        1
    )
