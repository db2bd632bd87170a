"""Gradients of functions of a matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import matrix_functions
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, accumulator, widen
from opwire_diffcheck.checks.kit.matrices import FACTORABLE, general, stored
from opwire_diffcheck.checks.kit.matrix_gradients import by_differences
from opwire_diffcheck.checks.kit.perturbation import condition_of, direct_error, roundings
from opwire_diffcheck.checks.kit.steps import step_roundoff


def powers(draw: Draw) -> Iterator[Call]:
    negative = [draw.pick([-1, -2, -5])] * (draw.dtype in FACTORABLE)
    for n in (draw.pick([0, 1]), draw.pick([4, 5, 6]), *negative):
        yield Call(stored(draw, general(draw, 2, 2, condition=2)), n)
    yield Call(stored(draw, general(draw, *draw.pick([(3, 3), (2, 2, 2)]), condition=2)), draw.pick([2, 3]))


def _of_products(input: Array, n: int) -> Any:
    """A term has n - 1 products, and n terms are added. Each of those may be stored."""
    steps = 2 * abs(n) * (roundings(input.shape[-1], input.dtype) + step_roundoff(input.dtype))
    return steps + (n < 0) * (1 - n) * direct_error(input) * condition_of(input)


def exponents(draw: Draw) -> Iterator[Call]:
    for size, shape in (1, (1, 1)), (draw.pick([0.01, 0.25]), (2, 2)), (2, draw.pick([(3, 3), (2, 2, 2)])):
        if draw.dtype in FACTORABLE or draw.thorough or size < 2:
            yield Call(stored(draw, size * general(draw, *shape)))


def _of_twice_the_size(input: Array) -> Any:
    """It is a corner of the exponential of a matrix twice the size, with the cotangent in that corner."""
    size = input.shape[-1]
    norm = np.abs(widen(input)).sum(-2).max() + 3 * size
    stored_once = step_roundoff(input.dtype) * (accumulator(input.dtype) != input.dtype)
    return roundings(2 * size + matrix_functions.TAYLOR_TERMS, input.dtype) * (1 + 2 * norm) + stored_once


matrix_power = by_differences(matrix_functions.matrix_power, np.linalg.matrix_power, powers, _of_products)
matrix_exp = by_differences(
    matrix_functions.matrix_exp, matrix_functions.exponential, exponents, _of_twice_the_size
)
