"""Gradients of singular values, eigenvalues and their vectors.

A vector's sign or phase is free, so a case weights one vector alone, and each sign or phase of it is right.
For a complex vector the weights are orthogonal to it: otherwise the gradient would depend on how its phase
varies, and torch raises an error.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import spectrum
from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.bounds import Definition
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX64,
    Array,
    is_complex,
    promote,
    real_part,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents, some_cotangent
from opwire_diffcheck.checks.kit.matrices import adjoint, hermitian_part, small
from opwire_diffcheck.checks.kit.matrix_gradients import (
    by_differences,
    gradients_of,
    in_any_phase,
    negated,
    one_of,
    only_column,
    phases_against,
    with_matrix_pullback,
)
from opwire_diffcheck.checks.kit.perturbation import condition_of, iterative_error, singular_values


def over_gaps(matrix: Array, values: Array) -> Any:
    """A vector turns by the backward error over the gap to the next value, and a gradient has two vectors."""
    gaps = np.abs(values[..., None] - values[..., None, :])
    least = gaps.min((-2, -1), where=~np.eye(values.shape[-1], dtype=bool), initial=np.inf)
    return 2 * iterative_error(matrix) * (1 + np.abs(values).max(-1) / least)


def over_singular_gaps(A: Array, **_: Any) -> Any:
    values = singular_values(A)
    return over_gaps(A, np.concatenate([values, np.zeros((*values.shape[:-1], 1))], -1))


def _over_eigen_gaps(input: Array, **_: Any) -> Any:
    return over_gaps(input, np.linalg.eigvalsh(widen(input)))


def _weights(draw: Draw, vectors: Array, column: int) -> Array:
    weights = widen(only_column(some_cotangent(draw, draw.dtype, vectors.shape), column))
    if is_complex(draw.dtype):
        weights = weights - vectors * (vectors.conj() * weights).sum(-2, keepdims=True)
    return round_to(weights, draw.dtype)


def _with_free_phase(
    definition: Definition, call: Call, cotangents: Cotangents, relative: Any, turns: tuple[complex, ...]
) -> list[Expected]:
    """`turns` are what each output is multiplied by, when the vector turns by a right angle."""
    (gradient,) = gradients_of(definition, call, cotangents, relative)
    if all(it is None for it, turn in zip(cotangents, turns, strict=True) if turn != 1):
        return [gradient]
    if not is_complex(gradient.dtype):
        return [one_of(gradient, negated(gradient))]
    turned = [None if it is None else it * turn for it, turn in zip(cotangents, turns, strict=True)]
    return [in_any_phase(gradient, *gradients_of(definition, call, turned, relative))]


def oblongs(draw: Draw) -> Iterator[Call]:
    yield from (Call(small(draw, *shape)) for shape in [(1, 1), (2, 2, 2), draw.pick([(4, 3), (2, 3)])])


def singular_triplets(draw: Draw) -> Iterator[Call]:
    matrix = small(draw, 2, 2, 2)
    yield Call(matrix, cotangents=(None, some_cotangent(draw, real_part(draw.dtype), (2, 2)), None))
    for shape in (3, 2), (2, 3):
        matrix, column, full = small(draw, *shape), draw.integer(0, 2), draw.flag()
        U, _, Vh = np.linalg.svd(widen(matrix), full)
        weights = _weights(draw, U, column), None, adjoint(_weights(draw, adjoint(Vh), column))
        yield Call(matrix, full_matrices=full, cotangents=weights)


def _of_svd(call: Call, cotangents: Cotangents) -> list[Expected]:
    (matrix,) = call.args
    count, anchors = min(matrix.shape[-2:]), np.linalg.svd(widen(matrix), full_matrices=False).U

    def aligned(A: Array) -> tuple[Array, Array, Array]:
        U, S, Vh = np.linalg.svd(A, full_matrices=False)
        turn = phases_against(U, anchors)
        return U * turn, S, adjoint(turn) * Vh

    # The vectors that only complete a square have no weight.
    of_u, of_s, of_vh = cotangents
    weights = (
        None if of_u is None else of_u[..., :count],
        of_s,
        None if of_vh is None else of_vh[..., :count, :],
    )
    return _with_free_phase(aligned, Call(matrix), weights, over_singular_gaps(matrix), (1j, 1, -1j))


def hermitian_matrices(draw: Draw) -> Iterator[Call]:
    yield Call(small(draw, 3, 3, make=matrices.indefinite))
    yield Call(small(draw, 2, 2, 2, make=matrices.indefinite), UPLO="U")


def hermitian_pairs(draw: Draw) -> Iterator[Call]:
    three, batch = hermitian_matrices(draw)
    yield batch.given(cotangents=(some_cotangent(draw, real_part(draw.dtype), (2, 2)), None))
    vectors = np.linalg.eigh(widen(three.args[0])).eigenvectors
    yield three.given(cotangents=(None, _weights(draw, vectors, draw.integer(0, 3))))


def _of_eigh(call: Call, cotangents: Cotangents) -> list[Expected]:
    (matrix,) = call.args
    anchors = np.linalg.eigh(widen(matrix)).eigenvectors

    def aligned(input: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(hermitian_part(input))
        return values, vectors * phases_against(vectors, anchors)

    return _with_free_phase(aligned, Call(matrix), cotangents, _over_eigen_gaps(matrix), (1, 1j))


def one_eigenvalue(draw: Draw) -> Iterator[Call]:
    """The order is free too, so one place is weighted, and any eigenvalue may stand there."""
    size = 2 if is_complex(draw.dtype) else 3
    weights = only_column(
        some_cotangent(draw, promote(draw.dtype, COMPLEX64), (1, size)), draw.integer(0, size)
    )
    yield Call(small(draw, size, size, make=spectrum.diagonalisable), cotangents=(weights[0],))


def one_eigenpair(draw: Draw) -> Iterator[Call]:
    """No weights are orthogonal to whichever complex vector may stand in a place, so vectors are real."""
    yield from (call.given(cotangents=(*call.kwargs["cotangents"], None)) for call in one_eigenvalue(draw))
    if not is_complex(draw.dtype):
        matrix = matrices.stored(draw, spectrum.diagonalisable(draw, 3, 3, turning=False))
        weights = only_column(some_cotangent(draw, draw.dtype, (3, 3)), draw.integer(0, 3))
        yield Call(matrix, cotangents=(None, weights.astype(promote(draw.dtype, COMPLEX64))))


def _of_eig(call: Call, cotangents: Cotangents) -> list[Expected]:
    (matrix,) = call.args
    centres, anchors = np.linalg.eig(widen(matrix))
    # The left eigenvectors come from a solution with the right ones.
    relative = over_gaps(matrix, centres) * condition_of(anchors) ** 2

    def pair(place: int) -> Callable[[Array], tuple[Array, Array]]:
        def nearest(input: Array) -> tuple[Array, Array]:
            values, vectors = np.linalg.eig(input)
            found = [np.abs(values - centres[place]).argmin()]
            return values[found], vectors[:, found] * phases_against(vectors[:, found], anchors[:, [place]])

        return nearest

    weights = [None if it is None else it.sum(-1, keepdims=True) for it in cotangents]
    each = [gradients_of(pair(place), call, weights, relative)[0] for place in range(len(centres))]
    return [one_of(*each, *(map(negated, each) if cotangents[0] is None else ()))]


svdvals = by_differences(spectrum.svdvals, np.linalg.svdvals, oblongs, over_singular_gaps)
svd = with_matrix_pullback(spectrum.svd, _of_svd, singular_triplets)
eigvalsh = by_differences(
    spectrum.eigvalsh,
    lambda input, UPLO="L": np.linalg.eigvalsh(hermitian_part(input)),
    hermitian_matrices,
    _over_eigen_gaps,
)
eigh = with_matrix_pullback(spectrum.eigh, _of_eigh, hermitian_pairs)
eigvals = with_matrix_pullback(spectrum.eigvals, _of_eig, one_eigenvalue)
eig = with_matrix_pullback(spectrum.eig, _of_eig, one_eigenpair)
