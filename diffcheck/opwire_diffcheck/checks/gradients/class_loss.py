"""Gradients of losses over classes."""

import numpy as np

from opwire_diffcheck.checks import class_loss
from opwire_diffcheck.checks.class_loss import along_classes, class_axis, coefficients
from opwire_diffcheck.checks.gradients.loss import of_terms
from opwire_diffcheck.checks.kit.composite import exp, gradient_of, left_open, total
from opwire_diffcheck.checks.kit.dtypes import Array, is_inexact
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.kit.steps import Computed
from opwire_diffcheck.checks.loss import weighted


def _of_samples(g: Array, input: Array, reduction: str, divisor: Computed | None) -> Computed:
    axis = class_axis(input)
    spread = np.expand_dims(g, axis) if reduction == "none" else g
    return of_terms(spread, input.size // input.shape[axis], reduction, divisor)


@gradient(class_loss.nll_loss, class_loss.labelled, class_loss.weighted_labels)
def nll_loss(
    g: Array,
    input: Array,
    target: Array,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Answer:
    counts, divisor = coefficients(input, target, weight, ignore_index)
    terms = _of_samples(g, input, reduction, divisor) * -counts
    return gradient_of(input, terms.unless(counts.value == 0, 0)), *left_open(weight)


@gradient(
    class_loss.cross_entropy,
    *(class_loss.labelled, class_loss.weighted_labels, class_loss.smoothed_labels, class_loss.soft_targets),
)
def cross_entropy(
    g: Array,
    input: Array,
    target: Array,
    weight: Array | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Answer:
    axis, logarithms = class_axis(input), class_loss.log_softmax(input)
    counts, divisor = coefficients(input, target, weight, ignore_index, label_smoothing)
    weights = _of_samples(g, input, reduction, divisor)
    pull = weights * counts
    by_input = gradient_of(input, exp(logarithms) * total(pull, axis, keepdims=True) - pull)
    if not is_inexact(target.dtype):
        return by_input, *left_open(weight)
    by_target = weighted(weights * -logarithms, along_classes(weight, input)) * (1 - label_smoothing)
    return by_input, gradient_of(target, by_target), *left_open(weight)
