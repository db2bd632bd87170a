"""Losses with a term for each element. Each step may round to the dtype, and sums run in the accumulator."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.composite import chosen, exp, log, log1p, over, result, total, tracked
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import (
    FLOATS,
    INT64,
    NUMBERS,
    Array,
    format_of,
    is_inexact,
    real_part,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.features import between, beyond_squares, scaled, tainted
from opwire_diffcheck.checks.kit.gradient import never_collapsed
from opwire_diffcheck.checks.kit.refusals import Invalid, shapes_clash
from opwire_diffcheck.checks.kit.steps import Computed, larger, step_roundoff
from opwire_diffcheck.checks.similarity import moduli

REDUCTIONS = ("none", "mean", "sum")
LEAST_LOGARITHM = -100


def reduced(terms: Computed, reduction: str, divisor: Computed | None = None) -> Expected:
    """A mean divides by the number of terms, unless there is another `divisor`."""
    if reduction == "none":
        return result(terms, terms.dtype)
    added = total(terms)
    if reduction == "mean":
        added = over(added, terms.value.size) if divisor is None else added / divisor
    return result(added, terms.dtype)


def weighted(terms: Computed, weight: Array | None) -> Computed:
    return terms if weight is None else terms * tracked(weight, terms.dtype)


def sum_of(weight: Array | None) -> Computed | None:
    return None if weight is None else total(tracked(weight, weight.dtype))


def predictions(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(SHORT), draw.ordinary(SHORT), reduction="none")
    yield Call(draw.laid_out(draw.ordinary(3, 5)), draw.laid_out(draw.ordinary(3, 5)))
    yield Call(draw.ordinary(3, 1), draw.ordinary(4), reduction=draw.pick(REDUCTIONS))
    yield Call(draw.tied(19), draw.tied(19), reduction="sum")
    yield Call(draw.ordinary(), draw.ordinary())


def testing_predictions(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(2, 0), draw.ordinary(2, 0), reduction=draw.pick(REDUCTIONS))
    yield Call(between(draw, 30, 40, LONG), between(draw, 0, 1, LONG))  # float16 holds the mean, not the sum
    outlier = draw.ordinary(19)
    outlier[:1] = beyond_squares(draw, 1)
    yield Call(outlier, draw.ordinary(19))
    yield Call(tainted(draw, 19), draw.ordinary(19), reduction="sum")
    if draw.dtype in FLOATS:
        yield Call(draw.special(SHORT), draw.special(SHORT), reduction="none")


def weighted_predictions(draw: Draw) -> Iterator[Call]:
    for reduction in ("mean", draw.pick(["none", "sum"])):
        weight = between(draw.of(real_part(draw.dtype)), 0.25, 3, 2, 3)
        yield Call(draw.ordinary(2, 3), draw.ordinary(2, 3), weight=weight, reduction=reduction)


def difference(input: Array, target: Array) -> Computed:
    gap: Computed = tracked(input, input.dtype) - tracked(target, input.dtype)
    return gap


_PREDICTIONS = predictions, testing_predictions


@check(*_PREDICTIONS, weighted_predictions, dtypes=FLOATS, op="nn.functional.mse_loss")
def mse_loss(input: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Expected:
    gap = difference(input, target)
    return reduced(weighted(gap * gap, weight), reduction, sum_of(weight))


def distances(draw: Draw) -> Iterator[Call]:
    """Integers have no mean."""
    if is_inexact(draw.dtype):
        yield from (call for calls in (*_PREDICTIONS, weighted_predictions) for call in calls(draw))
    else:
        yield from (call.given(reduction=draw.pick(["none", "sum"])) for call in predictions(draw))


@check(distances, dtypes=NUMBERS, op="nn.functional.l1_loss")
def l1_loss(input: Array, target: Array, reduction: str = "mean", weight: Array | None = None) -> Expected:
    gap = widen(input) - widen(target)
    if not is_inexact(input.dtype):
        sizes = np.asarray(np.abs(gap))
        return (
            Expected(sizes, input.dtype) if reduction == "none" else Expected(np.asarray(sizes.sum()), INT64)
        )
    distance = moduli(gap, input.dtype, step_roundoff(input.dtype) * np.abs(gap))
    return reduced(weighted(distance, weight), reduction, sum_of(weight))


def betas(draw: Draw) -> Iterator[Call]:
    for beta in (0.0, draw.pick([0.3, 2.5])):
        yield Call(draw.ordinary(SHORT), draw.ordinary(SHORT), reduction="none", beta=beta)


def smoothed(gap: Computed, beta: float) -> Computed:
    """The two pieces meet with one slope, so it does not matter on which a rounding lands."""
    distance = abs(gap)
    return chosen(distance.value < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta)


@check(*_PREDICTIONS, betas, dtypes=FLOATS, op="nn.functional.smooth_l1_loss")
def smooth_l1_loss(input: Array, target: Array, reduction: str = "mean", beta: float = 1.0) -> Expected:
    return reduced(smoothed(difference(input, target), beta), reduction)


def deltas(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(SHORT), draw.ordinary(SHORT), reduction="none", delta=draw.pick([0.3, 2.5]))


@check(*_PREDICTIONS, weighted_predictions, deltas, dtypes=FLOATS, op="nn.functional.huber_loss")
def huber_loss(
    input: Array, target: Array, reduction: str = "mean", delta: float = 1.0, weight: Array | None = None
) -> Expected:
    return reduced(weighted(delta * smoothed(difference(input, target), delta), weight), reduction)


def _chances(draw: Draw, *shape: int) -> Array:
    return draw.laid_out(between(draw, 0.01, 0.99, *shape))


def _labels(draw: Draw, *shape: int) -> Array:
    return round_to(draw.mask(*shape), draw.dtype)


def probabilities(draw: Draw) -> Iterator[Call]:
    yield Call(_chances(draw, SHORT), _chances(draw, SHORT), reduction="none")
    yield Call(_chances(draw, 3, 5), _labels(draw, 3, 5))
    yield Call(_chances(draw, 4, 1), _chances(draw, 4, 1), reduction="sum")
    yield Call(_chances(draw), _chances(draw))
    limits = format_of(draw.dtype)
    ends = round_to([0, 1, limits.tiny, math.sqrt(limits.tiny), limits.eps, 1 - limits.eps], draw.dtype)
    yield Call(np.tile(ends, 3), round_to(np.repeat([0, 1, 0.25], len(ends)), draw.dtype), reduction="none")


def weighted_probabilities(draw: Draw) -> Iterator[Call]:
    for reduction in REDUCTIONS:
        weight = between(draw, 0.25, 3, *draw.pick([(3,), (2, 1), (2, 3)]))
        yield Call(_chances(draw, 2, 3), _chances(draw, 2, 3), weight=weight, reduction=reduction)


def testing_probabilities(draw: Draw) -> Iterator[Call]:
    yield Call(_chances(draw, 0), _chances(draw, 0), reduction=draw.pick(REDUCTIONS))
    yield Call(_chances(draw, LONG), _labels(draw, LONG))


@check(
    probabilities,
    weighted_probabilities,
    testing_probabilities,
    dtypes=FLOATS,
    op="nn.functional.binary_cross_entropy",
)
def binary_cross_entropy(
    input: Array, target: Array, weight: Array | None = None, reduction: str = "mean"
) -> Expected:
    def limited(logarithm: Computed) -> Computed:
        return larger(logarithm.unless(np.isinf(logarithm.value), LEAST_LOGARITHM), LEAST_LOGARITHM)

    x, t = tracked(input, input.dtype), tracked(target, input.dtype)
    return reduced(weighted((t - 1) * limited(log1p(-x)) - t * limited(log(x)), weight), reduction)


def logits(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(SHORT), _chances(draw, SHORT), reduction="none")
    yield Call(draw.laid_out(draw.ordinary(3, 5)), _labels(draw, 3, 5))
    yield Call(draw.ordinary(4, 1), _chances(draw, 4, 1), reduction="sum")
    yield Call(draw.ordinary(), _chances(draw))
    yield Call(scaled(draw, draw.pick([10, 100]), SHORT), _labels(draw, SHORT), reduction="none")


def weighted_logits(draw: Draw) -> Iterator[Call]:
    yield from weighted_probabilities(draw)
    for reduction in ("none", "mean"):
        weights: dict[str, Any] = {
            "weight": between(draw, 0.25, 3, 4, 1),
            "pos_weight": between(draw, 0.25, 5, 3),
        }
        yield Call(draw.ordinary(4, 3), _chances(draw, 4, 3), **weights, reduction=reduction)


def testing_logits(draw: Draw) -> Iterator[Call]:
    yield from testing_probabilities(draw)
    yield Call(tainted(draw, 19), _chances(draw, 19), reduction="none")


def softplus(x: Computed) -> Computed:
    smooth: Computed = larger(x, 0) + log1p(exp(-abs(x)))
    return smooth


@check(
    logits,
    weighted_logits,
    testing_logits,
    dtypes=FLOATS,
    op="nn.functional.binary_cross_entropy_with_logits",
)
def binary_cross_entropy_with_logits(
    input: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    pos_weight: Array | None = None,
) -> Expected:
    x, t = tracked(input, input.dtype), tracked(target, input.dtype)
    if_positive, negative, positive = softplus(-x), 1 - t, weighted(t, pos_weight)
    terms = positive * if_positive + negative * softplus(x)
    # The usual formula takes one softplus, and cancels.
    factor = 1 if pos_weight is None else (tracked(pos_weight, x.dtype) - 1) * t + 1
    expected = reduced(weighted(terms.or_as(negative * x + factor * if_positive), weight), reduction)
    if reduction != "none":
        return expected
    return never_collapsed(expected, np.isfinite(expected.error)).unspecified(np.isinf(x.value))


def distributions(draw: Draw) -> Iterator[Call]:
    def logarithms(*shape: int) -> Array:
        return draw.laid_out(between(draw, -8, 0, *shape))

    yield Call(logarithms(SHORT), _chances(draw, SHORT) * _labels(draw, SHORT), reduction="none")
    yield Call(logarithms(3, 5), _chances(draw, 3, 5), reduction="batchmean")
    yield Call(logarithms(2, 3), _chances(draw, 3))
    yield Call(logarithms(), _chances(draw), reduction="batchmean")
    for reduction in ("none", draw.pick(["sum", "mean", "batchmean"])):
        yield Call(logarithms(3, 7), logarithms(3, 7), reduction=reduction, log_target=True)


def testing_distributions(draw: Draw) -> Iterator[Call]:
    yield Call(tainted(draw, 19), between(draw, -0.2, 1, 19), reduction="none")
    yield Call(draw.ordinary(2, 0), draw.ordinary(2, 0), reduction=draw.pick([*REDUCTIONS, "batchmean"]))
    yield Call(between(draw, -9, -8, LONG), _chances(draw, LONG))


@check(distributions, testing_distributions, dtypes=FLOATS, op="nn.functional.kl_div")
def kl_div(input: Array, target: Array, reduction: str = "mean", log_target: bool = False) -> Expected:
    x, t = tracked(input, input.dtype), tracked(target, input.dtype)
    terms = exp(t) * (t - x) if log_target else (t * log(t)).unless(t.value == 0, 0) - t * x
    if reduction == "batchmean":
        return result(over(total(terms), len(np.atleast_1d(input))), input.dtype)
    return reduced(terms, reduction)


_EVERY = (
    "mse_loss l1_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits"
)
INVALID: Invalid = [
    (" ".join(f"nn.functional.{name}" for name in _EVERY.split()), shapes_clash),
    ("nn.functional.smooth_l1_loss", lambda x: Call(x(2), x(2), beta=-1.0)),
    ("nn.functional.huber_loss", lambda x: Call(x(2), x(2), delta=-1.0)),
]
