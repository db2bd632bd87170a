"""Gradients of products of vectors and matrices."""

from dataclasses import replace
from operator import add

import numpy as np

from opwire_diffcheck.checks import linalg
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.contractions import gradients_of, ordinary_factors_for, some_letters
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array, format_of, is_complex, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, unbroadcast, within
from opwire_diffcheck.checks.kit.steps import step_roundoff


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


@gradient(linalg.mm, dtypes=INEXACT)
def mm(g: Array, input: Array, mat2: Array) -> Answer:
    return gradients_of(g, "ij,jk->ik", input, mat2)


@gradient(linalg.bmm, dtypes=INEXACT)
def bmm(g: Array, input: Array, mat2: Array) -> Answer:
    return gradients_of(g, "bij,bjk->bik", input, mat2)


@gradient(linalg.mv, dtypes=INEXACT)
def mv(g: Array, input: Array, vec: Array) -> Answer:
    return gradients_of(g, "ij,j->i", input, vec)


@gradient(linalg.dot, dtypes=INEXACT)
def dot(g: Array, input: Array, tensor: Array) -> Answer:
    return gradients_of(g, "j,j->", input, tensor)


@gradient(linalg.vdot, dtypes=INEXACT)
def vdot(g: Array, input: Array, other: Array) -> Answer:
    return _with_first_conjugated(g, "j,j->", input, other)


@gradient(linalg.vecdot, ordinary_factors_for("ij,ij->i"), linalg.lane_pairs, dtypes=INEXACT)
def vecdot(g: Array, x: Array, y: Array, dim: int = -1) -> Answer:
    """A broadcast operand's terms are stored before they are added."""
    return _with_first_conjugated(g, linalg.along_lanes(x, y, dim), x, y, stores=x.shape != y.shape)


def _with_first_conjugated(g: Array, equation: str, first: Array, second: Array, stores: int = 0) -> Answer:
    by_conjugate, by_second = gradients_of(g, equation, np.asarray(np.conj(first)), second, stores=stores)
    return replace(by_conjugate, value=np.asarray(np.conj(by_conjugate.value))), by_second


@gradient(linalg.outer, ordinary_factors_for("i,j->ij"), dtypes=INEXACT)
def outer(g: Array, input: Array, vec2: Array) -> Answer:
    """As for any broadcast product, the terms are stored before they are added."""
    return gradients_of(g, "i,j->ij", input, vec2, stores=1)


@gradient(linalg.kron, linalg.blocks, dtypes=INEXACT)
def kron(g: Array, input: Array, other: Array) -> Answer:
    """That of an outer product, once each dimension of the cotangent is split in two."""
    rank = max(input.ndim, other.ndim)
    left, right = some_letters(rank), some_letters(rank, start=rank)
    equation = f"{left[rank - input.ndim :]},{right[rank - other.ndim :]}->{''.join(map(add, left, right))}"
    pairs = zip(*((1,) * (rank - it.ndim) + it.shape for it in (input, other)), strict=True)
    split = g.reshape([length for pair in pairs for length in pair])
    return tuple(gradients_of(split, equation, input, other, stores=1))


@gradient(linalg.trace, linalg.matrices, dtypes=INEXACT)
def trace(g: Array, input: Array) -> Answer:
    return within(widen(g) * np.eye(*input.shape), 0.0, input)


@gradient(linalg.vander, linalg.bases, dtypes=INEXACT)
def vander(g: Array, x: Array, N: int | None = None) -> Answer:
    """A term has up to N factors and N additions, and may be found by dividing a power by its base."""
    exponents = np.arange(1, g.shape[-1])
    terms = widen(g)[..., 1:] * exponents * np.conj(widen(np.atleast_1d(x)))[..., None] ** (exponents - 1)
    steps = (2 * len(exponents) + 2) * (3 if is_complex(x.dtype) else 1)
    error = gamma(steps, x.dtype) * np.abs(terms).sum(-1)
    return within(terms.sum(-1).reshape(x.shape), error.reshape(x.shape), x)


@gradient(linalg.cross, dtypes=INEXACT)
def cross(g: Array, input: Array, other: Array, dim: int | None = None) -> Answer:
    return _of_cross(g, input, other, input.shape.index(3) if dim is None else dim)


@gradient(linalg.linalg_cross, dtypes=INEXACT)
def linalg_cross(g: Array, input: Array, other: Array, dim: int = -1) -> Answer:
    return _of_cross(g, input, other, dim)


def _of_cross(g: Array, input: Array, other: Array, axis: int) -> Answer:
    return _cross_product(np.conj(other), g, axis, input), _cross_product(g, np.conj(input), axis, other)


def _cross_product(left: Array, right: Array, axis: int, tensor: Array) -> Expected:
    """Both products are stored, and then their difference."""

    def turned(vectors: Array, by: int) -> Array:
        return np.roll(widen(vectors), -by, axis)

    first, second = turned(left, 1) * turned(right, 2), turned(left, 2) * turned(right, 1)
    size, limits, step = np.abs(first) + np.abs(second), format_of(tensor.dtype), step_roundoff(tensor.dtype)
    of_products = (3 if is_complex(tensor.dtype) else 1) * (step * size + 2 * limits.smallest)
    error = of_products + step * (np.abs(first - second) + of_products)
    return unbroadcast(np.where(size <= limits.max, first - second, np.nan), error, tensor)
