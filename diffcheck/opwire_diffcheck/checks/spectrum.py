"""Singular values and eigenvalues."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import COMPLEX64, Array, promote, real_part, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected, Property
from opwire_diffcheck.checks.kit.matrices import FACTORABLE, adjoint, stored
from opwire_diffcheck.checks.kit.perturbation import (
    agree,
    condition_of,
    direct_error,
    is_orthonormal,
    iterative_error,
    lengths,
    near,
    norm_of,
    singular_values,
)
from opwire_diffcheck.checks.kit.refusals import Invalid


def full_and_reduced(draw: Draw) -> Iterator[Call]:
    for matrix in matrices.of_any_rank(draw):
        yield Call(matrix, full_matrices=draw.flag())
    for shape, full in zip(draw.rng.permutation([(5, 2), (2, 5)]), (False, True), strict=True):
        yield Call(stored(draw, matrices.general(draw, *shape)), full_matrices=full)


def hermitian_matrices(draw: Draw) -> Iterator[Call]:
    repeated = matrices.with_eigenvalues(draw, [-1, -1, 0, 0, 1, 2], 6, 6)
    unsorted = np.diag(draw.rng.permutation(4) - 1.0)
    for number, matrix in enumerate([*matrices.squares(draw, matrices.indefinite), repeated, unsorted]):
        upper = number % 2 == 0
        yield Call(matrices.with_junk(draw, matrix, upper), **({"UPLO": "U"} if upper else {}))


def diagonalisable(draw: Draw, *shape: int, condition: float = 4, turning: bool = True) -> Array:
    """The eigenvalues' sizes fall by `condition`. With `turning`, a real matrix has a conjugate pair."""
    size = shape[-1]
    core = np.diag(matrices.falling(draw, size, condition) * matrices.phases(draw, size))
    if turning and size > 1:
        core[:2, :2] = core[0, 0] * np.array([[0.6, -0.8], [0.8, 0.6]])
    vectors = matrices.general(draw, *shape, condition=2)
    return np.asarray(vectors @ core @ np.linalg.inv(vectors))


def unsymmetric_matrices(draw: Draw) -> Iterator[Call]:
    yield from (Call(stored(draw, matrix)) for matrix in matrices.squares(draw, diagonalisable))
    yield Call(stored(draw, diagonalisable(draw, 4, 4, turning=False)))
    yield Call(stored(draw, matrices.with_eigenvalues(draw, [-1, 0, 2, 2], 4, 4)))
    # The usual shifts make no progress on a cycle, and a Jordan block lacks eigenvectors.
    yield Call(stored(draw, np.roll(np.eye(4), 1, 0)))
    yield Call(stored(draw, 2 * np.eye(3) + np.eye(3, k=draw.pick([1, -1]))))


def _singular_values(A: Array) -> Expected:
    """By Weyl's inequality, none moves further than the matrix does."""
    return near(singular_values(A), iterative_error(A) * norm_of(A)[..., 0], real_part(A.dtype))


svdvals = check(lambda draw: map(Call, matrices.of_any_rank(draw)), dtypes=FACTORABLE, op="linalg.svdvals")(
    _singular_values
)


@check(full_and_reduced, dtypes=FACTORABLE, op="linalg.svd")
def svd(A: Array, full_matrices: bool = True) -> Answer:
    *batch, rows, columns = A.shape
    count, error = min(rows, columns), iterative_error(A)

    def multiplies_back(U: Array, S: Array, Vh: Array) -> Any:
        return agree(U[..., :count] * S[..., None, :] @ Vh[..., :count, :], widen(A), error * norm_of(A))

    def descends(U: Array, S: Array, Vh: Array) -> Any:
        return np.all(np.diff(S) <= 0) and np.all(S >= 0)

    left, right = (rows, columns) if full_matrices else (count, count)
    joint = {"residual": multiplies_back, "order": descends}
    return (
        Property(A.dtype, (*batch, rows, left), {"orthonormal": lambda U: is_orthonormal(U, error)}, joint),
        _singular_values(A),
        Property(
            A.dtype, (*batch, right, columns), {"orthonormal": lambda Vh: is_orthonormal(adjoint(Vh), error)}
        ),
    )


def _real_eigenvalues(input: Array, UPLO: str = "L") -> Expected:
    """By Weyl's inequality, none moves further than the matrix does."""
    values = np.linalg.eigvalsh(matrices.hermitian_from(input, UPLO == "U"))
    error = iterative_error(input) * np.abs(values).max(-1, keepdims=True, initial=0)
    return near(values, error, real_part(input.dtype))


eigvalsh = check(hermitian_matrices, dtypes=FACTORABLE, op="linalg.eigvalsh")(_real_eigenvalues)


@check(hermitian_matrices, dtypes=FACTORABLE, op="linalg.eigh")
def eigh(input: Array, UPLO: str = "L") -> Answer:
    matrix, error = matrices.hermitian_from(input, UPLO == "U"), iterative_error(input)
    joint = {
        "residual": lambda values, vectors: _are_pairs(matrix, values, vectors, error),
        "order": lambda values, vectors: np.all(np.diff(values) >= 0),
    }
    claims = {"orthonormal": lambda vectors: is_orthonormal(vectors, error)}
    return _real_eigenvalues(input, UPLO), Property(input.dtype, input.shape, claims, joint)


def _are_pairs(matrix: Array, values: Array, vectors: Array, error: float) -> Any:
    return agree(matrix @ vectors, vectors * values[..., None, :], error * norm_of(matrix))


def _eigenvalues(input: Array) -> Property:
    """By Bauer and Fike, none moves further than the matrix does, times the eigenvectors' condition number.

    Where there are too few eigenvectors that says nothing, and two other claims remain: each value belongs to
    some matrix nearby, and they add up to the trace.
    """
    matrix, size = widen(input), input.shape[-1]
    true, vectors = np.linalg.eig(matrix)
    moved = iterative_error(input) * norm_of(matrix)
    radius = moved * condition_of(vectors)

    def around_each(values: Array, distance: Array) -> Array:
        return np.asarray((np.abs(true[..., None] - values[..., None, :]) <= distance).sum(-1))

    def are_near_singular(values: Array) -> Any:
        few = values[..., :4, None, None]
        shifted = matrix[..., None, :, :] - np.where(np.isfinite(few), few, 0) * np.eye(size)
        return np.all(singular_values(shifted)[..., -1:] <= moved)

    claims = {
        # As many as there are true ones, so that none of a cluster is lost.
        "value": lambda values: np.all(around_each(values, 2 * radius) >= around_each(true, radius)),
        "backward-error": are_near_singular,
        "trace": lambda values: agree(values.sum(-1), np.linalg.trace(matrix), size * moved[..., 0, 0]),
    }
    return Property(promote(input.dtype, COMPLEX64), input.shape[:-1], claims)


eigvals = check(unsymmetric_matrices, dtypes=FACTORABLE, op="linalg.eigvals")(_eigenvalues)


@check(unsymmetric_matrices, dtypes=FACTORABLE, op="linalg.eig")
def eig(input: Array) -> Answer:
    matrix, error = widen(input), iterative_error(input)
    claims = {"length": lambda vectors: agree(lengths(vectors, -2), np.ones(()), direct_error(input))}
    joint = {"residual": lambda values, vectors: _are_pairs(matrix, values, vectors, error)}
    return _eigenvalues(input), Property(promote(input.dtype, COMPLEX64), input.shape, claims, joint)


INVALID: Invalid = [
    ("linalg.svd linalg.svdvals", lambda x: Call(x(3))),
    ("linalg.eig linalg.eigvals linalg.eigh linalg.eigvalsh", lambda x: Call(x(2, 3))),
]
