"""Gradients of triangular factors, each of which solves with a factor twice; and of determinants."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import factorisation
from opwire_diffcheck.checks.gradients.solving import small_squares, twice_solved
from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, is_complex, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents, some_cotangent
from opwire_diffcheck.checks.kit.matrices import diagonal, general, small, stored
from opwire_diffcheck.checks.kit.matrix_gradients import (
    by_differences,
    gradients_of,
    negated,
    one_of,
    only_column,
    with_matrix_pullback,
)
from opwire_diffcheck.checks.kit.perturbation import agree, direct_error, singular_values


def definite_matrices(draw: Draw) -> Iterator[Call]:
    for upper, shape in zip(draw.rng.permutation(2), [(3, 3), (2, 2, 2)], strict=True):
        yield Call(small(draw, *shape, make=matrices.definite), upper=bool(upper))


def _cholesky(input: Array, upper: bool = False) -> Array:
    """The gradient is among Hermitian matrices, so an element and its mirror image share theirs."""
    return np.linalg.cholesky(matrices.hermitian_part(input), upper=upper)


def _of_cholesky(call: Call, cotangents: Cotangents) -> list[Expected]:
    """Only the Hermitian part of a complex gradient is settled, since no Hermitian change feels the rest."""
    (matrix,) = call.args
    (gradient,) = gradients_of(_cholesky, call, cotangents, twice_solved(matrix))
    if not is_complex(matrix.dtype):
        return [gradient]
    return [gradient.or_any(lambda it: agree(matrices.hermitian_part(it), gradient.value, gradient.error))]


def one_reflection(draw: Draw) -> Iterator[Call]:
    """Weights for one column of Q and that row of R, which share their sign."""
    wide = np.concatenate([general(draw, 2, 2), general(draw, 2, 1)], 1)
    for matrix, mode in (
        (general(draw, 4, 3), "reduced"),
        (general(draw, 2, 2, 2), "reduced"),
        (wide, "complete"),
    ):
        *batch, rows, columns = matrix.shape
        inner = min(rows, columns)
        place = draw.integer(0, inner)
        of_q, of_r = (
            only_column(some_cotangent(draw, draw.dtype, (*batch, n, inner)), place) for n in (rows, columns)
        )
        yield Call(stored(draw, matrix), mode=mode, cotangents=(of_q, of_r.mT))


def _qr(A: Array, mode: str = "reduced") -> tuple[Array, Array]:
    Q, R = np.linalg.qr(A)
    signs = np.sign(diagonal(R).real)
    return Q * signs[..., None, :], R * signs[..., None]


def _of_qr(call: Call, cotangents: Cotangents) -> list[Expected]:
    (A,) = call.args
    (gradient,) = gradients_of(_qr, call, cotangents, 2 * twice_solved(A, A[..., : A.shape[-2]]))
    return [one_of(gradient, negated(gradient))]


def clear_pivots(draw: Draw) -> Iterator[Call]:
    """Each pivot is over twice the size of its rivals, so every rule chooses it."""
    for *batch, rows, columns in [(3, 3), (2, 3, 2), (2, 3)]:
        inner = min(rows, columns)
        lower = np.eye(rows, inner) + 0.4 * np.tril(matrices.phases(draw, *batch, rows, inner), -1)
        upper = np.triu(matrices.phases(draw, *batch, inner, columns)) * (1 + np.eye(inner, columns))
        weights = (some_cotangent(draw, draw.dtype, it.shape) for it in (lower, upper))
        yield Call(
            stored(draw, (lower @ upper)[..., draw.rng.permutation(rows), :]), cotangents=(None, *weights)
        )


def _lu(A: Array) -> tuple[None, Array, Array]:
    work, inner = A.reshape(-1, *A.shape[-2:]).copy(), min(A.shape[-2:])
    for matrix in work:
        for k in range(inner):
            pivot = k + np.abs(matrix[k:, k]).argmax()
            matrix[[k, pivot]] = matrix[[pivot, k]]
            matrix[k + 1 :, k] /= matrix[k, k]
            matrix[k + 1 :, k + 1 :] -= matrix[k + 1 :, k, None] * matrix[k, k + 1 :]
    return None, np.tril(work, -1)[..., :inner], np.triu(work)[..., :inner, :]


def singular_too(draw: Draw) -> Iterator[Call]:
    yield from small_squares(draw)
    yield Call(matrices.singular(draw))


def _of_cofactors(A: Array) -> Any:
    """They need no inverse, so the smallest singular value does not count."""
    values = singular_values(widen(A))
    return A.shape[-1] * direct_error(A) * values[..., 0] / values[..., -min(A.shape[-1], 2)]


cholesky = with_matrix_pullback(factorisation.cholesky, _of_cholesky, definite_matrices)
qr = with_matrix_pullback(factorisation.qr, _of_qr, one_reflection)
lu = by_differences(factorisation.lu, _lu, clear_pivots, twice_solved)
det = by_differences(factorisation.det, np.linalg.det, singular_too, _of_cofactors)
slogdet = by_differences(factorisation.slogdet, np.linalg.slogdet, small_squares, twice_solved)
