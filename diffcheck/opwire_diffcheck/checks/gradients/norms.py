"""Gradients of norms. That of a p-norm is each element's sign, times its share of the norm to the p - 1."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import norms
from opwire_diffcheck.checks.gradients.spectrum import over_singular_gaps
from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.bounds import ELEMENTARY_ULPS
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import (
    FLOAT64,
    INEXACT,
    Array,
    DType,
    format_of,
    is_complex,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents, gradient, within
from opwire_diffcheck.checks.kit.matrices import small, stored
from opwire_diffcheck.checks.kit.matrix_gradients import gradients_of, with_matrix_pullback
from opwire_diffcheck.checks.kit.perturbation import condition_of, direct_error
from opwire_diffcheck.checks.kit.steps import step_roundoff
from opwire_diffcheck.checks.norms import Dims, Order, axes_of, p_norm, p_norm_error

_STORED_STEPS = 4 + 4 * ELEMENTARY_ULPS
"""A sign, three products or quotients, and two powers."""


def _apart(draw: Draw, *shape: int) -> Array:
    """Sizes from 1/2 to 2, no two of them near enough to tie once they are rounded."""
    sizes = draw.rng.permutation(np.geomspace(0.5, 2, math.prod(shape))).reshape(shape)
    return stored(draw, sizes * matrices.phases(draw, *shape))


def _sums_apart(draw: Draw, *shape: int) -> Array:
    """No two rows, columns or singular values of a 2 by 3 matrix tie."""
    sizes = np.array([[1.0, 2, 0.25], [0.125, 5, 0.25]])[draw.rng.permutation(2)][:, draw.rng.permutation(3)]
    return stored(draw, sizes * matrices.phases(draw, *shape, 2, 3))


def vectors(draw: Draw) -> Iterator[Call]:
    for ord in norms.VECTOR_ORDERS:
        yield Call(_apart(draw, 2, 3, 4), ord=ord, dim=draw.pick([None, 1, (0, 2)]), keepdim=draw.flag())
    yield Call(_apart(draw, 2, SHORT), dim=1, dtype=norms.wider(draw))
    yield Call(_apart(draw))
    for ord in (2, draw.pick([1, 3, math.inf])):
        yield Call(stored(draw, np.array([[0, 0, 0], [2, 0, -2]])), ord=ord, dim=1)


def matrix_batches(draw: Draw) -> Iterator[Call]:
    for ord in norms.matrix_orders(draw):
        yield Call(_sums_apart(draw, 2), ord=ord, dim=draw.pick([(1, 2), (-1, -2)]), keepdim=draw.flag())


def vectors_and_matrices(draw: Draw) -> Iterator[Call]:
    yield Call(_apart(draw, 2, 3, 4))
    yield from (Call(_apart(draw, 3, 4), ord=draw.pick(norms.VECTOR_ORDERS), dim=dim) for dim in (0, 1))
    yield from (Call(_sums_apart(draw), ord=draw.pick(norms.matrix_orders(draw))) for _ in range(3))


def slopes(values: Array, p: float, axes: tuple[int, ...] | None, dtype: DType) -> tuple[Array, Array]:
    """With their errors. At a zero or a tie, the error spans the slopes on each side."""
    if p == 0:
        return np.zeros(values.shape), np.zeros(values.shape)
    sizes, norm = np.abs(values), p_norm(values, p, axes)
    if math.isinf(p):
        count = (sizes == norm).sum(axes, keepdims=True)
        shares = (sizes == norm) / count
        open_ended = (sizes == norm) & ((count > 1) | (norm == 0))
        return np.sign(values) * shares, _STORED_STEPS * step_roundoff(dtype) * shares + open_ended
    shares = np.where(sizes == 0, 0, (sizes / norm) ** (p - 1))
    of_norm = p_norm_error(norm, p, values.size // max(norm.size, 1), dtype) + step_roundoff(dtype)
    relative = abs(p - 1) * of_norm + (_STORED_STEPS if p not in (1, 2) else 3) * step_roundoff(dtype)
    at_a_kink = np.where(sizes == 0, np.inf if p < 1 else (p == 1) | (norm == 0), 0)
    return np.sign(values) * shares, relative * (1 + is_complex(dtype)) * shares + at_a_kink


def _weighted(g: Array, slope: Array, error: Any, axes: tuple[int, ...] | None, input: Array) -> Expected:
    weights = widen(g).reshape(slope.sum(axes, keepdims=True).shape)
    return within(weights * slope, np.abs(weights) * error + format_of(input.dtype).smallest, input)


def _of_vectors(
    g: Array,
    input: Array,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Expected:
    return _weighted(g, *slopes(widen(input), ord, axes_of(dim), input.dtype), axes_of(dim), input)


def _of_matrices(
    g: Array, input: Array, ord: Order = "fro", dim: Any = (-2, -1), keepdim: bool = False
) -> Expected:
    values, axes = widen(input), tuple(dim)
    if ord == "fro":
        return _of_vectors(g, input, 2, axes)
    p = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
    if ord in norms.BY_SINGULAR_VALUES:
        last = np.moveaxis(input, axes, (-2, -1))
        U, S, Vh = np.linalg.svd(widen(last), full_matrices=False)
        slope = U * slopes(S, p, (-1,), FLOAT64)[0][..., None, :] @ Vh
        return _weighted(g, np.moveaxis(slope, (-2, -1), axes), over_singular_gaps(last).max(), axes, input)
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    chosen, error = slopes(p_norm(values, 1, (summed,)), p, (compared,), input.dtype)
    return _weighted(g, chosen * np.sign(values), error, axes, input)


vector_norm = gradient(norms.vector_norm, vectors, dtypes=INEXACT)(_of_vectors)
matrix_norm = gradient(norms.matrix_norm, matrix_batches, dtypes=INEXACT)(_of_matrices)


@gradient(norms.norm, vectors_and_matrices, dtypes=INEXACT)
def norm(g: Array, input: Array, ord: Any = None, dim: Dims = None) -> Expected:
    axes = axes_of(dim) or tuple(range(input.ndim))
    if ord is not None and len(axes) == 2:
        return _of_matrices(g, input, ord, axes)
    return _of_vectors(g, input, 2 if ord is None else ord, dim)


def conditioned(draw: Draw) -> Iterator[Call]:
    yield Call(small(draw, 3, 2), p=draw.pick([2, -2]))
    yield Call(small(draw, 2, 2), p=draw.pick(["fro", "nuc"]))
    # No element is near zero, and no two rows or columns tie, here or in the inverse.
    matrix = np.array([[1, 0.5], [0.75, 3]]) * matrices.phases(draw, 2, 2)
    yield Call(stored(draw, matrix), p=draw.pick(norms.BY_SUMS[1:]))


def _of_cond(call: Call, cotangents: Cotangents) -> list[Expected]:
    """The inverse comes in three times."""
    (matrix,) = call.args
    relative = over_singular_gaps(matrix) + 3 * direct_error(matrix) * condition_of(matrix)
    (found,) = gradients_of(norms.condition_number, call, cotangents, relative)
    return [found]


cond = with_matrix_pullback(norms.cond, _of_cond, conditioned)
