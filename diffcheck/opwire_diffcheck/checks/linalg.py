"""Products of vectors and matrices."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import arithmetic
from opwire_diffcheck.checks.kit.bounds import multiplied, summed
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.contractions import (
    contracted,
    factors_for,
    few_for_narrow_integers,
    some_letters,
)
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw, broadcast, transposed
from opwire_diffcheck.checks.kit.dtypes import (
    COMPLEX,
    FLOAT32,
    FLOAT64,
    INEXACT,
    INT64,
    INTEGERS,
    NUMBERS,
    Array,
    is_inexact,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.inputs import long_run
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


@check(factors_for("ij,jk->ik"), dtypes=NUMBERS)
def mm(input: Array, mat2: Array) -> Expected:
    return contracted("ij,jk->ik", input, mat2)


@check(factors_for("bij,bjk->bik"), dtypes=NUMBERS)
def bmm(input: Array, mat2: Array) -> Expected:
    return contracted("bij,bjk->bik", input, mat2)


@check(factors_for("ij,j->i"), dtypes=NUMBERS)
def mv(input: Array, vec: Array) -> Expected:
    return contracted("ij,j->i", input, vec)


@check(factors_for("j,j->"), dtypes=NUMBERS)
def dot(input: Array, tensor: Array) -> Expected:
    return contracted("j,j->", input, tensor)


@check(factors_for("j,j->"), dtypes=NUMBERS)
def vdot(input: Array, other: Array) -> Expected:
    return contracted("j,j->", np.conj(input), other)


def lane_pairs(draw: Draw) -> Iterator[Call]:
    yield Call(draw.ordinary(SHORT), draw.laid_out(draw.ordinary(SHORT)))
    yield Call(draw.ordinary(3, 1, 5), draw.laid_out(draw.ordinary(4, 5)), dim=draw.integer(-3, 3))
    yield Call(draw.ordinary(9, 1), draw.ordinary(9, 4), dim=draw.integer(0, 2))
    yield Call(draw.ordinary(), draw.ordinary(*draw.pick([(), (1,), (3,)])))


def along_lanes(x: Array, y: Array, dim: int) -> str:
    """The equation of a product along `dim` of two tensors that broadcast."""
    letters = some_letters(max(x.ndim, y.ndim))
    kept = letters.replace(letters[dim], "") if letters else ""
    return f"{letters[len(letters) - x.ndim :]},{letters[len(letters) - y.ndim :]}->{kept}"


@check(factors_for("ij,ij->i"), lane_pairs, dtypes=INEXACT, op="linalg.vecdot")
def vecdot(x: Array, y: Array, dim: int = -1) -> Expected:
    return contracted(along_lanes(x, y, dim), np.asarray(np.conj(x)), y)


def mixed_vectors(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(5), draw.partner().special(SHORT))


@check(factors_for("i,j->ij"), mixed_vectors)
def outer(input: Array, vec2: Array) -> Answer:
    return arithmetic.mul.reference(input[:, None], vec2)


@few_for_narrow_integers
def blocks(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(draw.ordinary(2, 3)), draw.laid_out(draw.ordinary(4, 5)))
    yield Call(*[draw.ordinary(3), draw.ordinary(2, 3, 2)][:: draw.pick([1, -1])])
    yield Call(broadcast(draw.tied(2), 3), draw.tied(SHORT))
    yield Call(draw.ordinary(), draw.ordinary(*draw.pick([(), (2, 3)])))
    yield Call(draw.ordinary(2, 0), draw.ordinary(3, 2))


def special_blocks(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(3, 2), draw.special(2, 19))
    yield Call(draw.special(3, 2), draw.partner().special(*draw.pick([(), (7,)])))


@check(blocks, special_blocks)
def kron(input: Array, other: Array) -> Answer:
    rank = max(input.ndim, other.ndim)
    left, right = np.array(input, ndmin=rank), np.array(other, ndmin=rank)
    stretched = left
    for axis, length in enumerate(right.shape):
        stretched = np.repeat(stretched, length, axis)
    return arithmetic.mul.reference(stretched, np.tile(right, left.shape))


@few_for_narrow_integers
def matrices(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(draw.ordinary(5, 7)))
    yield Call(draw.special(4, 4))
    yield Call(draw.laid_out(draw.ordinary(SHORT, 19)))
    yield Call(draw.ordinary(*draw.pick([(1, 1), (0, 3), (1, 4)])))
    yield Call(broadcast(draw.tied(6), 6))


def long_diagonal(draw: Draw) -> Iterator[Call]:
    if draw.dtype.itemsize == 2 and is_inexact(draw.dtype):
        yield Call(broadcast(long_run(draw, 200), 200))


@check(matrices, long_diagonal, dtypes=NUMBERS)
def trace(input: Array) -> Expected:
    return summed(np.sum, np.diagonal(input), dtype=input.dtype if is_inexact(input.dtype) else INT64)


@few_for_narrow_integers
def bases(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(draw.ordinary(5)))
    yield Call(draw.laid_out(draw.ordinary(2, 3, 4)), N=draw.pick([2, 3, 7]))
    yield Call(draw.factors(LONG)[:3], N=SHORT)  # so near one in size that their powers stay in range
    yield Call(broadcast(draw.tied(7), 2), N=4)
    yield Call(draw.ordinary(*draw.pick([(), (1,), (0,), (0, 2)])), N=3)


def odd_bases(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(SHORT), N=4)
    yield Call(draw.ordinary(3), N=1)


@check(bases, odd_bases, dtypes=(*INTEGERS, FLOAT32, FLOAT64, *COMPLEX), op="linalg.vander")
def vander(x: Array, N: int | None = None) -> Expected:
    """Torch declines fewer than two powers."""
    x = np.atleast_1d(x)
    count = x.shape[-1] if N is None else N

    def powers(base: Array) -> Array:
        return np.cumprod(np.where(np.arange(count) > 0, base[..., None], 1), -1)

    return multiplied(powers, x, x.dtype if is_inexact(x.dtype) else INT64).or_refused(count < 2)


@check(vector_pairs, dtypes=NUMBERS)
def cross(input: Array, other: Array, dim: int | None = None) -> Expected:
    return _crossed(input, other, input.shape.index(3) if dim is None else dim)


def last_of_several(draw: Draw) -> Iterator[Call]:
    """Where `cross` would take the first dimension of size 3."""
    yield Call(draw.ordinary(3, 3), draw.ordinary(draw.pick([1, 3]), 3))


@check(few_for_narrow_integers(vector_pairs), last_of_several, dtypes=NUMBERS, op="linalg.cross")
def linalg_cross(input: Array, other: Array, dim: int = -1) -> Expected:
    return _crossed(input, other, dim)


def _crossed(input: Array, other: Array, axis: int) -> Expected:
    def turned(vectors: Array, by: int) -> Array:
        return np.roll(widen(vectors), -by, axis)

    operands = turned(input, 1), turned(other, 2), -turned(input, 2), turned(other, 1)
    return summed(lambda a, b, c, d: a * b + c * d, *operands, dtype=input.dtype)


INVALID: Invalid = [
    ("matmul mm", lambda x: Call(x(2, 3), x(2, 3))),
    ("bmm", lambda x: Call(x(2, 2, 3), x(3, 3, 2))),
    ("mv linalg.vecdot", lambda x: Call(x(2, 3), x(2))),
    ("dot vdot", lambda x: Call(x(3), x(2))),
    ("linalg.vecdot", lambda x: Call(x(2, 3), x(2, 3), dim=2)),
    ("trace", lambda x: Call(x(3))),
    ("linalg.vander", lambda x: Call(x(3), N=-1)),
    ("cross linalg.cross", lambda x: Call(x(4), x(4), dim=0)),
]
