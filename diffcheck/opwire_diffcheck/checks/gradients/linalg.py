"""Gradients of products of vectors and matrices."""

import numpy as np

from opwire_diffcheck.checks import linalg
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.dtypes import Array, format_of, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast
from opwire_diffcheck.checks.kit.steps import Computed, step_roundoff


@gradient(linalg.matmul)
def matmul(g: Array, input: Array, other: Array) -> Answer:
    left, right = np.atleast_2d(widen(input)), widen(other[:, None] if other.ndim == 1 else other)
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    weights = widen(g).reshape(*batch, left.shape[-2], right.shape[-1])
    by_other = (weights.mT, left) if other.ndim == 1 else (left.mT, weights)
    return _matrix_product(weights, right.mT, input), _matrix_product(*by_other, other)


def _matrix_product(left: Array, right: Array, tensor: Array) -> Expected:
    """Where `tensor` was broadcast, each matrix of the batch may be rounded before they are added."""
    value = np.einsum("...ij,...jk->...ik", left, right)
    size = np.einsum("...ij,...jk->...ik", np.abs(left), np.abs(right))
    count, limits = left.shape[-1] * max(value.size // max(tensor.size, 1), 1), format_of(tensor.dtype)
    error = gamma(count, tensor.dtype) * size + left.shape[-1] * limits.smallest
    if value.size != tensor.size:
        error += step_roundoff(tensor.dtype) * np.abs(value)
    return unbroadcast(np.where(size + error <= limits.max, value, np.nan), error, tensor)


@gradient(linalg.cross)
def cross(g: Array, input: Array, other: Array, dim: int | None = None) -> Answer:
    axis = input.shape.index(3) if dim is None else dim
    return _cross_product(other, g, axis, input), _cross_product(g, input, axis, other)


def _cross_product(left: Array, right: Array, axis: int, tensor: Array) -> Expected:
    def turned(vectors: Array, by: int) -> Computed:
        return Computed.given(np.roll(vectors, -by, axis), tensor.dtype)

    first, second = turned(left, 1) * turned(right, 2), turned(left, 2) * turned(right, 1)
    in_range = np.abs(first.value) + np.abs(second.value) <= format_of(tensor.dtype).max
    difference = first - second
    return unbroadcast(np.where(in_range, difference.value, np.nan), difference.error, tensor)
