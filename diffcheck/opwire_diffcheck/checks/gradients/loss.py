"""Gradients of losses with a term for each element."""

from typing import Any

import numpy as np

from opwire_diffcheck.checks import loss
from opwire_diffcheck.checks.kit.composite import (
    chosen,
    exp,
    gradient_of,
    left_open,
    log,
    log1p,
    loosened,
    over,
    total,
    tracked,
)
from opwire_diffcheck.checks.kit.dtypes import Array, accumulator, format_of
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.kit.steps import Computed


def of_terms(g: Array, count: int, reduction: str, divisor: Computed | None = None) -> Computed:
    """The cotangent of each term."""
    weights = tracked(g, g.dtype)
    if reduction != "mean":
        return weights
    return over(weights, count) if divisor is None else weights / divisor


def _of_difference(
    g: Array,
    tensors: tuple[Array, Array],
    terms: Computed,
    slope: Computed,
    reduction: str = "mean",
    weight: Array | None = None,
    divisor: Computed | None = None,
) -> Answer:
    """For a function of `input - target`, and the weights of its `terms`."""
    weights = of_terms(g, slope.value.size, reduction, divisor)
    by_difference = loss.weighted(weights, weight) * slope
    both = gradient_of(tensors[0], by_difference), gradient_of(tensors[1], -by_difference)
    if weight is None:
        return both
    by_weight = weights * terms
    if reduction == "mean" and divisor is not None:
        by_weight = by_weight - weights * (total(loss.weighted(terms, weight)) / divisor)
    return *both, gradient_of(weight, by_weight)


def _sign(gap: Computed) -> Computed:
    """At zero, anything from -1 to 1."""
    return Computed(np.sign(gap.value), np.where(gap.value == 0, 1.0, 0.0), gap.dtype)


def _smoothed_slope(gap: Computed, beta: float) -> Computed:
    inner = gap / beta
    may_be_inner = np.abs(inner.value) - inner.error <= 1
    clipped = Computed(np.clip(inner.value, -1, 1), inner.error, gap.dtype)
    return chosen(may_be_inner, clipped, _sign(gap))


@gradient(loss.mse_loss, loss.predictions, loss.weighted_predictions)
def mse_loss(g: Array, input: Array, target: Array, **options: Any) -> Answer:
    gap, divisor = loss.difference(input, target), loss.sum_of(options.get("weight"))
    return _of_difference(g, (input, target), gap * gap, 2 * gap, **options, divisor=divisor)


@gradient(loss.l1_loss, loss.predictions, loss.weighted_predictions)
def l1_loss(g: Array, input: Array, target: Array, **options: Any) -> Answer:
    gap, divisor = loss.difference(input, target), loss.sum_of(options.get("weight"))
    return _of_difference(g, (input, target), abs(gap), _sign(gap), **options, divisor=divisor)


@gradient(loss.smooth_l1_loss, loss.predictions, loss.betas)
def smooth_l1_loss(
    g: Array, input: Array, target: Array, reduction: str = "mean", beta: float = 1.0
) -> Answer:
    gap = loss.difference(input, target)
    return _of_difference(g, (input, target), loss.smoothed(gap, beta), _smoothed_slope(gap, beta), reduction)


@gradient(loss.huber_loss, loss.predictions, loss.weighted_predictions, loss.deltas)
def huber_loss(g: Array, input: Array, target: Array, delta: float = 1.0, **options: Any) -> Answer:
    gap = loss.difference(input, target)
    terms, slope = delta * loss.smoothed(gap, delta), delta * _smoothed_slope(gap, delta)
    return _of_difference(g, (input, target), terms, slope, **options)


@gradient(loss.binary_cross_entropy, loss.probabilities, loss.weighted_probabilities)
def binary_cross_entropy(
    g: Array, input: Array, target: Array, weight: Array | None = None, reduction: str = "mean"
) -> Answer:
    """Open where a logarithm is at its limit."""
    x, t = tracked(input, g.dtype), tracked(target, g.dtype)
    weights = loss.weighted(of_terms(g, input.size, reduction), weight)
    weights = weights.unless(~((np.log(x.value) > loss.LEAST_LOGARITHM) & (x.value < 1)), np.nan)
    against = (log1p(-x) - log(x)).or_as(log(x / (1 - x)))
    by_input = gradient_of(input, weights * (x - t) / (x * (1 - x)))
    return by_input, gradient_of(target, weights * against), *left_open(weight)


@gradient(loss.binary_cross_entropy_with_logits, loss.logits, loss.weighted_logits)
def binary_cross_entropy_with_logits(
    g: Array,
    input: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Answer:
    x, t = tracked(input, g.dtype), tracked(target, g.dtype)
    weights, lesser = loss.weighted(of_terms(g, input.size, reduction), weight), exp(-abs(x))
    chance = chosen(x.value < 0, lesser, tracked(1, g.dtype)) / (1 + lesser)
    is_subnormal = chance.value < format_of(accumulator(g.dtype)).tiny  # and so may be flushed
    chance = loosened(chance, is_subnormal * chance.value)
    if pos_weight is None:
        by_input, by_target = chance - t, -x
    else:
        positive = loss.weighted(t, pos_weight)
        by_input = (positive + 1 - t) * chance - positive
        by_target = loss.weighted(loss.softplus(-x), pos_weight) - loss.softplus(x)
    both = gradient_of(input, weights * by_input), gradient_of(target, weights * by_target)
    return *both, *left_open(weight, pos_weight)


@gradient(loss.kl_div, loss.distributions)
def kl_div(
    g: Array, input: Array, target: Array, reduction: str = "mean", log_target: bool = False
) -> Answer:
    x, t = (tracked(it, g.dtype) for it in np.broadcast_arrays(input, target))
    if reduction == "batchmean":
        weights = of_terms(g, len(np.atleast_1d(input)), "mean")
    else:
        weights = of_terms(g, x.value.size, reduction)
    if log_target:
        by_input = weights * exp(t)
        return gradient_of(input, -by_input), gradient_of(target, by_input * (t - x) + by_input)
    return gradient_of(input, weights * -t), gradient_of(target, weights * (log(t) + 1) - weights * x)
