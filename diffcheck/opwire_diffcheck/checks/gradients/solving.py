"""Gradients of square systems: one more solution, multiplied by the first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import solving
from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents
from opwire_diffcheck.checks.kit.matrices import gaussian, small, stored
from opwire_diffcheck.checks.kit.matrix_gradients import by_differences, gradients_of, with_matrix_pullback
from opwire_diffcheck.checks.kit.perturbation import condition_of, direct_error


def small_squares(draw: Draw) -> Iterator[Call]:
    yield from (Call(small(draw, *shape)) for shape in [(1, 1), (2, 2, 2)])
    yield Call(stored(draw, matrices.needing_pivots(draw, 3, 3)))


def systems(draw: Draw) -> Iterator[Call]:
    yield Call(stored(draw, matrices.needing_pivots(draw, 3, 3)), stored(draw, gaussian(draw, 3)))
    yield Call(small(draw, 2, 2), stored(draw, gaussian(draw, 2, 2, 1)))
    yield Call(small(draw, 2, 2, 2), stored(draw, gaussian(draw, 1, 2)), left=False)


def triangular_systems(draw: Draw) -> Iterator[Call]:
    for number, unit in enumerate(draw.rng.permutation([False, False, True]).tolist()):
        upper, left = draw.flag(), number != 1
        rows = matrices.upper_triangular(draw, *[(3, 3), (2, 2), (2, 2, 2)][number])
        rows = rows + np.tril(gaussian(draw, *rows.shape), -1)
        sides = gaussian(draw, rows.shape[-1], 1 + number % 2)
        given = stored(draw, rows if upper else rows.mT), stored(draw, sides if left else sides.mT)
        yield Call(*given, upper=upper, left=left, unitriangular=unit)


def factored_systems(draw: Draw) -> Iterator[Call]:
    for upper, (shape, sides) in zip(
        draw.rng.permutation(2), [((3, 3), (3, 2)), ((2, 2, 2), (2, 1))], strict=True
    ):
        factor = np.linalg.cholesky(matrices.definite(draw, *shape), upper=bool(upper))
        yield Call(stored(draw, gaussian(draw, *sides)), stored(draw, factor), upper=bool(upper))


def twice_solved(matrix: Array, read: Array | None = None) -> Any:
    """Both solutions bring their error. `read` is the matrix that the given one stands for."""
    return 2 * direct_error(matrix) * condition_of(matrix if read is None else read)


def _solve(A: Array, B: Array, left: bool = True) -> Array:
    return solving.solution(A, B[..., None] if solving.holds_vectors(A, B) else B, left)


def _solve_triangular(input: Array, B: Array, left: bool = True, **which: bool) -> Array:
    return solving.solution(solving.used_triangle(input, **which), B, left)


def _cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Array:
    return solving.solution(solving.product_of(input2, upper), input)


def _of_cholesky_solve(call: Call, cotangents: Cotangents) -> list[Expected]:
    """A factor is triangular by definition, so it has no gradient to get wrong in the other triangle."""
    factor, upper = call.args[1], call.kwargs.get("upper", False)
    relative = twice_solved(factor, solving.product_of(widen(factor), upper))
    by_sides, by_factor = gradients_of(_cholesky_solve, call, cotangents, relative)
    return [by_sides, by_factor.unspecified(matrices.triangle(np.ones(factor.shape, bool), not upper, 1))]


inv = by_differences(solving.inv, np.linalg.inv, small_squares, twice_solved)
solve = by_differences(solving.solve, _solve, systems, lambda A, B, left=True: twice_solved(A))
solve_triangular = by_differences(
    solving.solve_triangular,
    _solve_triangular,
    triangular_systems,
    lambda input, B, left=True, **which: twice_solved(input, solving.used_triangle(widen(input), **which)),
)
cholesky_solve = with_matrix_pullback(solving.cholesky_solve, _of_cholesky_solve, factored_systems)
