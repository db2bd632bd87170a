"""Products of vectors and matrices."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit.bounds import summed
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw, broadcast, transposed
from opwire_diffcheck.checks.kit.dtypes import NUMBERS, Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.refusals import Invalid


def matrix_pairs(draw: Draw) -> Iterator[Call]:
    shapes = [
        ((SHORT,), (SHORT,)),
        ((5, SHORT), (SHORT,)),
        ((7,), (7, 5)),
        ((1, 1), (1, 1)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
        ((2, 3), (3, 4)),
        ((19, SHORT), (SHORT, 17)),
        ((2, LONG), (LONG, 3)),
        ((2, 1, 3, 4), (3, 4, 5)),
        ((3, 9, 19), (3, 19, 11)),
        ((4,), (2, 4, 3)),
    ]
    for left, right in shapes:
        yield Call(draw.laid_out(draw.ordinary(*left)), draw.laid_out(draw.ordinary(*right)))
    yield Call(broadcast(draw.tied(19), 4), transposed(draw.tied(19, 5)))
    yield Call(draw.special(9, 3, share=0.2), draw.special(3, 9, share=0.2))
    yield Call(np.ones(LONG, draw.dtype), np.ones(LONG, draw.dtype))


def vector_pairs(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(3), draw.ordinary(3), dim=0)
    yield Call(draw.ordinary(2, 3), draw.ordinary(2, 3))
    yield Call(draw.ordinary(0, 3), draw.ordinary(0, 3), dim=1)
    yield Call(draw.special(SHORT, 3, share=0.2), draw.special(SHORT, 3, share=0.2), dim=-1)
    yield Call(draw.laid_out(draw.ordinary(3, 3, 5)), draw.laid_out(draw.ordinary(1, 3, 5)), dim=1)


@check(matrix_pairs, dtypes=NUMBERS)
def matmul(input: Array, other: Array) -> Expected:
    return summed(_rows_by_columns, input, other, dtype=input.dtype)


def _rows_by_columns(left: Array, right: Array) -> Array:
    """Without BLAS, which the target may share and which may skip a zero times an infinity."""
    row, column = "i" * (left.ndim > 1), "k" * (right.ndim > 1)
    return np.asarray(np.einsum(f"...{row}j,...j{column}->...{row}{column}", left, right))


@check(vector_pairs, dtypes=NUMBERS)
def cross(input: Array, other: Array, dim: int | None = None) -> Expected:
    axis = input.shape.index(3) if dim is None else dim

    def turned(vectors: Array, by: int) -> Array:
        return np.roll(widen(vectors), -by, axis)

    operands = turned(input, 1), turned(other, 2), -turned(input, 2), turned(other, 1)
    return summed(lambda a, b, c, d: a * b + c * d, *operands, dtype=input.dtype)


INVALID: Invalid = [
    ("matmul", lambda x: Call(x(2, 3), x(2, 3))),
    ("cross", lambda x: Call(x(4), x(4), dim=0)),
]
