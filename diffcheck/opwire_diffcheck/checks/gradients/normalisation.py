"""Gradients of normalisation layers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opwire_diffcheck.checks import normalisation
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.composite import average, gradient_of, left_open, sqrt, stored, tracked
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, Shape, accumulator
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.kit.steps import Computed
from opwire_diffcheck.checks.normalisation import (
    Grouping,
    Running,
    in_groups,
    in_training,
    rows,
    signals,
    without_bias,
)


def _pullback(
    g: Array,
    input: Array,
    grouping: Grouping,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    centred: bool = True,
    running: Running = None,
) -> tuple[Expected, ...]:
    """(h - mean(h) - y * mean(h * y)) / deviation, for the standardised y and its cotangent h.

    The two means come from the statistics, so running ones have none.
    """
    dtype, wide, axes = input.dtype, accumulator(input.dtype), grouping.axes

    def saved(statistic: Computed) -> Computed:
        return replace(stored(statistic, dtype), dtype=wide)

    x, weights = tracked(input.reshape(grouping.view), wide), tracked(g.reshape(grouping.view), dtype)
    if centred:
        mean, variance = normalisation.moments(x, grouping, running)
        x = normalisation.deviations(x, saved(mean))
    else:
        variance = average(x * x, axes)
    inverse = saved(1 / sqrt(variance + eps))
    y = stored(x * inverse, dtype)
    h = weights if weight is None else weights * tracked(weight.reshape(grouping.weights), dtype)
    if running is None:
        h = h - y * average(h * y, axes) - (average(h, axes) if centred else 0)
    return (
        gradient_of(input, h * inverse, grouping.view),
        *([] if weight is None else [gradient_of(weight, weights * y, grouping.weights)]),
        *([] if bias is None else [gradient_of(bias, weights, grouping.weights)]),
    )


def _by_channel(
    g: Array,
    input: Array,
    grouping: Grouping,
    has_own_statistics: bool,
    running_mean: Array | None = None,
    running_var: Array | None = None,
    momentum: float = 0.1,
    **options: Any,
) -> Answer:
    running = running_mean, running_var
    by_input, *rest = _pullback(
        g, input, grouping, **options, running=None if has_own_statistics else running
    )
    return by_input, *left_open(*running), *rest


@gradient(
    normalisation.batch_norm,
    in_training(signals),
    normalisation.batch_of_vectors,
    normalisation.running_batches,
)
def batch_norm(g: Array, input: Array, training: bool = False, **options: Any) -> Answer:
    return _by_channel(g, input, Grouping.by_channel(input.shape, True), training, **options)


@gradient(normalisation.instance_norm, signals, normalisation.running_instances)
def instance_norm(g: Array, input: Array, use_input_stats: bool = True, **options: Any) -> Answer:
    return _by_channel(g, input, Grouping.by_channel(input.shape, False), use_input_stats, **options)


@gradient(normalisation.group_norm, in_groups(signals))
def group_norm(g: Array, input: Array, num_groups: int, **options: Any) -> Answer:
    return _pullback(g, input, Grouping.by_group(input.shape, num_groups), **options)


def many_rows(draw: Draw) -> Iterator[Call]:
    """Equal terms, on which a 16-bit accumulator stalls."""
    input = np.tile(np.array([1, -1], draw.dtype), (600, 1))
    yield Call(input, (2,), **normalisation.affine(draw, 2), cotangents=(np.ones_like(input),))


@gradient(normalisation.layer_norm, rows, many_rows)
def layer_norm(g: Array, input: Array, normalized_shape: Shape, **options: Any) -> Answer:
    return _pullback(g, input, Grouping.by_row(input.shape, normalized_shape), **options)


@gradient(normalisation.rms_norm, without_bias(rows), without_bias(many_rows))
def rms_norm(
    g: Array, input: Array, normalized_shape: Shape, weight: Array | None = None, eps: float | None = None
) -> Answer:
    grouping = Grouping.by_row(input.shape, normalized_shape)
    return _pullback(g, input, grouping, weight, eps=normalisation.rms_eps(input, eps), centred=False)
