"""The gradient of resizing: the same matrices, transposed."""

from typing import Any

from opwire_diffcheck.checks import resampling
from opwire_diffcheck.checks.kit.dtypes import Array
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.filters import weighted
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.resampling import along_each_axis, axes_of, resizings


@gradient(resampling.interpolate, resizings)
def interpolate(
    g: Array,
    input: Array,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Expected:
    axes = axes_of(input.shape[2:], size, scale_factor, align_corners, recompute_scale_factor)
    weights = [it.weights(mode, antialias, input.dtype) for it in axes]
    return weighted(lambda each, g: along_each_axis([it.T for it in each], g), weights, g, input.dtype)
