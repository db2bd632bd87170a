"""Layers that scale their input by its own statistics.

A case may not change its inputs, so running statistics come with a momentum of 0 where they would be written.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.composite import average, loosened, reshaped, result, sqrt, tracked
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import (
    FLOAT32,
    FLOATS,
    INEXACT,
    Array,
    Shape,
    accumulator,
    format_of,
    is_complex,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.features import (
    between,
    beyond_squares,
    channels_last,
    off_centre,
    scaled,
    tainted,
)
from opwire_diffcheck.checks.kit.refusals import Invalid
from opwire_diffcheck.checks.kit.steps import Computed

Running = tuple[Array | None, Array | None] | None
"""The mean and the variance to use in place of the input's own."""


@dataclass(frozen=True)
class Grouping:
    """Which elements share their statistics, and which their weight."""

    view: Shape
    axes: tuple[int, ...]
    weights: Shape

    @classmethod
    def by_channel(cls, shape: Shape, across_samples: bool) -> "Grouping":
        return cls((*shape[:2], math.prod(shape[2:])), (0, 2) if across_samples else (2,), (shape[1], 1))

    @classmethod
    def by_group(cls, shape: Shape, groups: int) -> "Grouping":
        channels = groups, shape[1] // groups
        return cls((shape[0], *channels, math.prod(shape[2:])), (2, 3), (*channels, 1))

    @classmethod
    def by_row(cls, shape: Shape, last: Shape) -> "Grouping":
        length = math.prod(last)
        return cls((math.prod(shape[: -len(last)]), length), (1,), (length,))


def moments(x: Computed, grouping: Grouping, running: Running) -> tuple[Computed, Computed]:
    """In two passes. Welford's one pass does as well; the mean square less the squared mean does not."""
    if running is not None:
        mean, variance = (tracked(np.asarray(it).reshape(grouping.weights), x.dtype) for it in running)
        return mean, variance
    mean = average(x, grouping.axes)
    centred = x - mean
    return mean, average(centred * centred, grouping.axes)


def deviations(x: Computed, mean: Computed) -> Computed:
    """A kernel may scale both terms first, to fold the mean into the bias."""
    return loosened(x - mean, gamma(3, x.dtype) * (np.abs(x.value) + np.abs(mean.value)))


def _normalised(
    input: Array,
    grouping: Grouping,
    weight: Array | None,
    bias: Array | None,
    eps: float,
    running: Running = None,
) -> Expected:
    def by_channel(tensor: Array) -> Computed:
        return tracked(tensor.reshape(grouping.weights), x.dtype)

    x = tracked(input.reshape(grouping.view), accumulator(input.dtype))
    mean, variance = moments(x, grouping, running)
    y = deviations(x, mean) / sqrt(variance + eps)
    if weight is not None:
        y = y * by_channel(weight)
    if bias is not None:
        y = loosened(y + by_channel(bias), gamma(1, x.dtype) * np.abs(by_channel(bias).value))
    return result(reshaped(y, input.shape), input.dtype)


def affine(draw: Draw, *shape: int) -> dict[str, Any]:
    return {"weight": draw.laid_out(draw.ordinary(*shape)), "bias": draw.laid_out(draw.ordinary(*shape))}


def _contiguous(tensors: dict[str, Any]) -> dict[str, Any]:
    """With channels last, a server refuses others to batch_norm's gradient."""
    return {name: tensor.copy() for name, tensor in tensors.items()}


def _running(draw: Draw, channels: int) -> dict[str, Any]:
    mean, variance = draw.ordinary(channels), between(draw, 0.01, 4, channels)
    return {"running_mean": draw.laid_out(mean), "running_var": draw.laid_out(variance)}


def signals(draw: Draw) -> Iterator[Call]:
    """Each has six channels."""
    yield Call(draw.ordinary(2, 6, 19), **affine(draw, 6))
    yield Call(draw.laid_out(draw.ordinary(3, 6, 2, 3)), eps=0.5)
    yield Call(channels_last(draw.ordinary(2, 6, 3, 2)), **_contiguous(affine(draw, 6)))
    yield Call(scaled(draw, 2.0**-8, 2, 6, 5), weight=draw.ordinary(6))  # a variance near eps
    yield Call(off_centre(draw, 2, 6, 7))
    yield draw.pick([Call(draw.ordinary(0, 6, 3)), Call(draw.ordinary(2, 6, 0), **affine(draw, 6))])


def testing_signals(draw: Draw) -> Iterator[Call]:
    yield Call(channels_last(off_centre(draw, 1, 6, 2, 3)))
    yield Call(np.full((2, 6, 5), 0.1, draw.dtype), bias=draw.ordinary(6))
    yield Call(tainted(draw, 2, 6, 5))
    yield Call(beyond_squares(draw, 1, 6, 5))
    # A 16-bit input under float32 parameters, as in mixed precision.
    yield Call(draw.ordinary(1, 6, SHORT), **affine(draw.of(accumulator(draw.dtype)), 6))
    if draw.thorough:
        yield Call(between(draw, 1, 2, 1, 6, LONG))


Calls = Callable[[Draw], Iterator[Call]]


def in_training(calls: Calls) -> Calls:
    return lambda draw: (call.given(training=True) for call in calls(draw))


def in_groups(calls: Calls) -> Calls:
    return lambda draw: (Call(*it.args, draw.pick([1, 2, 2, 3, 3, 6]), **it.kwargs) for it in calls(draw))


def batch_of_vectors(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(9, 19), **_contiguous(affine(draw, 19)), training=True)


def running_batches(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(draw.ordinary(3, 19)), **_contiguous(_running(draw, 19) | affine(draw, 19)))
    yield Call(draw.ordinary(2, 3, 19), **_running(draw, 3), **affine(draw, 3), eps=draw.pick([0.0, 0.5]))
    yield Call(draw.ordinary(2, 3, 4), **_running(draw, 3), training=True, momentum=0.0)


def running_instances(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(3, 3, 19), **_running(draw, 3), **affine(draw, 3), use_input_stats=False)
    yield Call(draw.ordinary(1, 3, 4), **_running(draw, 3), momentum=0.0)


@check(
    *(in_training(signals), in_training(testing_signals), batch_of_vectors, running_batches),
    dtypes=FLOATS,
    op="nn.functional.batch_norm",
)
def batch_norm(
    input: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Expected:
    running = None if training else (running_mean, running_var)
    return _normalised(input, Grouping.by_channel(input.shape, True), weight, bias, eps, running)


@check(signals, testing_signals, running_instances, dtypes=FLOATS, op="nn.functional.instance_norm")
def instance_norm(
    input: Array,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Expected:
    running = None if use_input_stats else (running_mean, running_var)
    return _normalised(input, Grouping.by_channel(input.shape, False), weight, bias, eps, running)


@check(in_groups(signals), in_groups(testing_signals), dtypes=FLOATS, op="nn.functional.group_norm")
def group_norm(
    input: Array, num_groups: int, weight: Array | None = None, bias: Array | None = None, eps: float = 1e-5
) -> Expected:
    return _normalised(input, Grouping.by_group(input.shape, num_groups), weight, bias, eps)


def rows(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(3, SHORT), (SHORT,), **affine(draw, SHORT))
    yield Call(draw.laid_out(draw.ordinary(2, 2, 3, 4)), (3, 4), **affine(draw, 3, 4), eps=0.5)
    yield Call(scaled(draw, 2.0**-10, 3, 5), (5,), weight=draw.ordinary(5))  # a variance near eps
    yield Call(off_centre(draw, 3, 19), (19,))
    yield Call(draw.ordinary(7), (7,), bias=draw.ordinary(7))
    yield Call(draw.ordinary(0, 3), (3,), **affine(draw, 3))


def testing_rows(draw: Draw) -> Iterator[Call]:
    yield Call(np.full((2, 19), draw.pick([0, 0.1]), draw.dtype), (19,))
    yield Call(draw.ordinary(3, 1), (1,), eps=1e-3)
    yield Call(tainted(draw, 3, 19), (19,))
    yield Call(beyond_squares(draw, 2, 5), (5,))
    yield Call(between(draw, 1, 2, LONG), (LONG,))
    if accumulator(draw.dtype) != draw.dtype:
        yield Call(draw.ordinary(2, 19), (19,), **affine(draw.of(FLOAT32), 19))


@check(rows, testing_rows, dtypes=FLOATS, op="nn.functional.layer_norm")
def layer_norm(
    input: Array,
    normalized_shape: Shape,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Expected:
    return _normalised(input, Grouping.by_row(input.shape, normalized_shape), weight, bias, eps)


def without_bias(calls: Calls) -> Calls:
    return lambda draw: (
        Call(*call.args, **{name: it for name, it in call.kwargs.items() if name != "bias"})
        for call in calls(draw)
    )


def rms_eps(input: Array, eps: float | None) -> float:
    return format_of(accumulator(input.dtype)).eps if eps is None else eps


@check(without_bias(rows), without_bias(testing_rows), dtypes=INEXACT, op="nn.functional.rms_norm")
def rms_norm(
    input: Array, normalized_shape: Shape, weight: Array | None = None, eps: float | None = None
) -> Expected:
    """A complex element is squared as it is, not by its modulus. So the squares may cancel."""
    x, dtype, axes = widen(input), input.dtype, tuple(range(-len(normalized_shape), 0))
    mean_square = np.mean(x * x, axes, keepdims=True) + rms_eps(input, eps)
    value = x / np.sqrt(mean_square) * (1 if weight is None else widen(weight))
    size, steps = np.mean(np.abs(x * x), axes, keepdims=True) + rms_eps(input, eps), 1 + 2 * is_complex(dtype)
    drift = gamma(math.prod(normalized_shape) + 3 * steps, dtype) * size
    # The root halves a relative error. Then come its own 2 ULP, a reciprocal and two products.
    relative = np.nan_to_num(1 / np.sqrt(1 - drift / np.abs(mean_square)) - 1) + gamma(7 * steps, dtype)
    expected = Expected(value, dtype, 0.5, relative * np.abs(value) + format_of(dtype).smallest).either_zero()
    on_the_cut = (mean_square.real < drift) & (np.abs(mean_square.imag) < drift)
    return expected.unspecified(is_complex(dtype) & (on_the_cut | ~np.isfinite(mean_square)))


INVALID: Invalid = [
    ("nn.functional.batch_norm", lambda x: Call(x(2, 3))),
    ("nn.functional.batch_norm", lambda x: Call(x(2, 3), running_mean=x(2), running_var=x(2))),
    ("nn.functional.instance_norm", lambda x: Call(x(2, 3, 4), weight=x(4))),
    ("nn.functional.group_norm", lambda x: Call(x(2, 3, 4), 2)),
    ("nn.functional.layer_norm nn.functional.rms_norm", lambda x: Call(x(2, 3), (2,))),
    ("nn.functional.layer_norm nn.functional.rms_norm", lambda x: Call(x(2, 3), (3,), weight=x(2))),
]
