"""Gradients of pseudo-inverses. No step carries a singular value across the cut."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import least_squares
from opwire_diffcheck.checks.kit import matrices
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, real_part
from opwire_diffcheck.checks.kit.gradient import some_cotangent
from opwire_diffcheck.checks.kit.matrices import gaussian, small, stored, with_singular_values
from opwire_diffcheck.checks.kit.matrix_gradients import by_differences
from opwire_diffcheck.checks.kit.perturbation import iterative_error, singular_values


def inverted(draw: Draw) -> Iterator[Call]:
    yield Call(small(draw, *draw.pick([(3, 2), (2, 3)])))
    yield Call(small(draw, 2, 2, make=matrices.indefinite), hermitian=True)
    yield Call(stored(draw, with_singular_values(draw, [1], *draw.pick([(3, 2), (2, 3)]))), rtol=0.25)
    yield Call(stored(draw, with_singular_values(draw, [1, 0.125], 2, 2)), atol=0.5)


def fits(draw: Draw) -> Iterator[Call]:
    def call(
        matrix: Array, sides: tuple[int, ...], of_residuals: Array | None = None, **options: Any
    ) -> Call:
        weights = some_cotangent(draw, draw.dtype, (matrix.shape[-1], *sides[1:])), of_residuals, None, None
        return Call(stored(draw, matrix), stored(draw, gaussian(draw, *sides)), **options, cotangents=weights)

    yield call(small(draw, 2, 3), (2,))
    yield call(small(draw, 3, 2), (3, 2), some_cotangent(draw, real_part(draw.dtype), (2,)), driver="gels")
    yield call(with_singular_values(draw, [1, 0.25], 2, 2), (2, 2), rcond=0.5, driver="gelsd")


def _pinv(input: Array, hermitian: bool = False, atol: float = 0, rtol: float = 0) -> Array:
    """`hermitian` only chooses the method: the gradient is among all matrices."""
    return least_squares.pseudo_inverse(input, atol, rtol)


def _lstsq(input: Array, b: Array, rcond: float = 0, driver: str = "") -> tuple[Array, Array]:
    solution = least_squares.pseudo_inverse(input, 0, rcond) @ b
    return solution, (np.abs(input @ solution - b) ** 2).sum(0)


def _three_inverses(
    input: Array, *_: Array, atol: float = 0, rtol: float = 0, rcond: float = 0, **__: Any
) -> Any:
    """A term has up to three, each with the error of `linalg.pinv`."""
    values = singular_values(input)
    least = values[least_squares.kept(values, atol, rtol or rcond)].min()
    return 6 * iterative_error(input) * values.max() / least


pinv = by_differences(least_squares.pinv, _pinv, inverted, _three_inverses)
lstsq = by_differences(least_squares.lstsq, _lstsq, fits, _three_inverses)
