"""Square systems of linear equations."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.matrices import FACTORABLE, adjoint, gaussian, general, stored, triangle
from opwire_diffcheck.checks.kit.perturbation import (
    compounded,
    condition_of,
    direct_error,
    lengths,
    near,
    norm_of,
)
from opwire_diffcheck.checks.kit.refusals import Invalid


def right_sides(draw: Draw, matrix: Array, left: bool = True) -> Array:
    """Columns of unlike sizes, or without `left` rows."""
    count = draw.pick([1, 2, 5])
    sides = gaussian(draw, *matrix.shape[:-1], count) * 16.0 ** -np.arange(count)
    return stored(draw, sides if left else sides.mT)


def systems(draw: Draw) -> Iterator[Call]:
    for matrix in matrices.invertible(draw):
        left = draw.flag()
        yield Call(matrix, right_sides(draw, matrix, left), left=left)
    # Vectors, a batch of them that could pass for a matrix, batches that broadcast, and nothing to solve for.
    for shape, sides in [((2, 4, 4), (4,)), ((3, 3, 3), (3, 3)), ((2, 1, 3, 3), (4, 3, 2)), ((3, 3), (3, 0))]:
        yield Call(stored(draw, general(draw, *shape)), stored(draw, gaussian(draw, *sides)))
    yield Call(stored(draw, general(draw, 4, 4)), stored(draw, gaussian(draw, 2, 3, 4)), left=False)


def triangular_systems(draw: Draw) -> Iterator[Call]:
    for number, rows in enumerate(matrices.squares(draw, matrices.upper_triangular)):
        upper, left = number % 2 == 0, draw.flag()
        matrix = matrices.with_junk(draw, rows if upper else rows.mT, upper)
        yield Call(matrix, right_sides(draw, matrix, left), upper=upper, left=left)
    for upper, left in np.ndindex(2, 2):
        matrix = matrices.with_junk(draw, general(draw, 2, 1, 4, 4), bool(upper), on_diagonal=True)
        sides = right_sides(draw, np.empty((3, 4, 4)), bool(left))
        yield Call(matrix, sides, upper=bool(upper), left=bool(left), unitriangular=True)


def factored_systems(draw: Draw) -> Iterator[Call]:
    for number, matrix in enumerate(matrices.squares(draw, matrices.definite)):
        upper, lower = number % 2 == 0, np.linalg.cholesky(matrix)
        factor = matrices.with_junk(draw, adjoint(lower) if upper else lower, upper)
        yield Call(right_sides(draw, factor), factor, upper=upper)
    lower = np.linalg.cholesky(matrices.definite(draw, 2, 1, 3, 3))
    yield Call(right_sides(draw, np.empty((4, 3, 3))), stored(draw, lower))


def holds_vectors(matrix: Array, sides: Array) -> bool:
    return sides.ndim == 1 or sides.shape == matrix.shape[:-1]


def solution(A: Array, B: Array, left: bool = True) -> Array:
    return np.linalg.solve(A, B) if left else np.linalg.solve(A.mT, B.mT).mT


def used_triangle(matrix: Array, upper: bool, unitriangular: bool = False) -> Array:
    return np.asarray(triangle(matrix, upper, unitriangular) + unitriangular * np.eye(matrix.shape[-1]))


def product_of(factor: Array, upper: bool) -> Array:
    lower = adjoint(np.triu(factor)) if upper else np.tril(factor)
    return np.asarray(lower @ adjoint(lower))


def _solved(matrix: Array, sides: Array, left: bool, backward: float) -> Expected:
    """Each right side is a system of its own, so its error goes by its own solution's length."""
    value = solution(matrix, widen(sides), left)
    relative = compounded(backward * condition_of(matrix))
    return near(value, relative * lengths(value, -2 if left else -1), sides.dtype)


@check(lambda draw: map(Call, matrices.invertible(draw)), dtypes=FACTORABLE, op="linalg.inv")
def inv(A: Array) -> Expected:
    """It may be found by rows or by columns, so only the whole has a bound."""
    value = np.linalg.inv(widen(A))
    return near(value, compounded(direct_error(A) * condition_of(A)) * norm_of(value), A.dtype)


@check(systems, dtypes=FACTORABLE, op="linalg.solve")
def solve(A: Array, B: Array, left: bool = True) -> Expected:
    if not holds_vectors(A, B):
        return _solved(widen(A), B, left, direct_error(A))
    columns = _solved(widen(A), B[..., None], left, direct_error(A))
    return near(columns.value[..., 0], np.asarray(columns.error)[..., 0], A.dtype)


@check(triangular_systems, dtypes=FACTORABLE, op="linalg.solve_triangular")
def solve_triangular(
    input: Array, B: Array, upper: bool, left: bool = True, unitriangular: bool = False
) -> Expected:
    return _solved(used_triangle(widen(input), upper, unitriangular), B, left, direct_error(input))


@check(factored_systems, dtypes=FACTORABLE)
def cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Expected:
    return _solved(product_of(widen(input2), upper), input, True, direct_error(input2))


INVALID: Invalid = [
    ("linalg.inv", lambda x: Call(x(2, 3))),
    ("linalg.inv", lambda x: Call(0 * x(2, 2))),
    ("linalg.solve", lambda x: Call(0 * x(2, 2), x(2, 1))),
    ("linalg.solve cholesky_solve", lambda x: Call(x(3, 3), x(2, 2))),
    ("linalg.solve_triangular", lambda x: Call(x(3, 3), x(2, 2), upper=True)),
]
