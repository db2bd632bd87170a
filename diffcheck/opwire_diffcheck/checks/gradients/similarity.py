"""Gradients of directions and distances."""

import math
from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks import similarity
from opwire_diffcheck.checks.kit.composite import chosen, gradient_of, total, tracked
from opwire_diffcheck.checks.kit.dtypes import Array
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient
from opwire_diffcheck.checks.kit.lanes import Dims
from opwire_diffcheck.checks.kit.steps import Computed


def _length_and_slope(x: Computed, p: float, axis: Dims) -> tuple[Computed, Computed]:
    """The slope is NaN at a kink: where an element may be zero, or several may be the extreme one."""
    sizes = abs(x)
    length = similarity.length(sizes, p, axis)
    if p == 2:
        return length, x / length
    sign = np.where(sizes.value > sizes.error, np.sign(x.value), np.nan)
    if math.isinf(p):
        rivals = np.abs(sizes.value - length.value) <= sizes.error + length.error
        is_tied = rivals & (rivals.sum(axis, keepdims=True) > 1)
        return length, tracked(np.where(is_tied, np.nan, np.where(rivals, sign, 0)), x.dtype)
    if p == 1:
        return length, tracked(sign, x.dtype)
    return length, sizes ** (p - 1) / length ** (p - 1) * sign


def _through_direction(h: Computed, x: Computed, p: float, axis: Dims, eps: float) -> Computed:
    """The gradient of `x`, from that of x / max(|x|, eps)."""
    length, slope = _length_and_slope(x, p, axis)
    divisor = similarity.at_least(length, eps)
    direct = h / divisor
    through_length = slope * total(h * (x / divisor / divisor), axis, keepdims=True)
    either = chosen(length.value < eps, direct, direct - through_length)
    return either.unless(np.abs(length.value - eps) <= length.error + divisor.error, np.nan)


@gradient(similarity.normalize, similarity.vectors)
def normalize(g: Array, input: Array, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Answer:
    weights, x = tracked(g, input.dtype), tracked(input, input.dtype)
    return gradient_of(input, _through_direction(weights, x, p, dim, eps))


@gradient(similarity.cosine_similarity, similarity.pairs, similarity.angles)
def cosine_similarity(g: Array, x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Answer:
    weights = tracked(np.expand_dims(g, dim), g.dtype)
    first, second = (tracked(it, g.dtype) for it in np.broadcast_arrays(x1, x2))

    def by(x: Computed, other: Computed) -> Computed:
        direction = other / similarity.at_least(similarity.length(abs(other), 2, dim), eps)
        return _through_direction(weights * direction, x, 2, dim, eps)

    return gradient_of(x1, by(first, second)), gradient_of(x2, by(second, first))


@gradient(similarity.pairwise_distance, similarity.pairs, similarity.distances)
def pairwise_distance(
    g: Array, x1: Array, x2: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Answer:
    _, slope = _length_and_slope(Computed(*similarity.gaps(x1, x2, eps), g.dtype), p, -1)
    terms = slope * tracked(g if keepdim else g[..., None], g.dtype)
    return gradient_of(x1, terms), gradient_of(x2, replace(terms, value=-terms.value))
