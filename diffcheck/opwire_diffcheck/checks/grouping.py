"""Reductions over the values that an index sends to the same place."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit.arrangements import resized
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, broadcast
from opwire_diffcheck.checks.kit.dtypes import BOOL, INT32, INT64, REAL, Array, Shape, is_complex
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.refusals import Invalid, at
from opwire_diffcheck.checks.kit.writes import corner, reduced, scattered_places, sliced_places
from opwire_diffcheck.checks.scattering import long_runs


def reductions(draw: Draw) -> list[str]:
    """Those that the dtype has, apart from the sum."""
    return ["prod", *["mean"] * (draw.dtype != BOOL), *["amax", "amin"] * (not is_complex(draw.dtype))]


def _operands(draw: Draw, reduce: str, *shape: int) -> Array:
    if reduce == "prod":
        return draw.laid_out(np.where(draw.rng.random(shape) < 0.1, draw.tied(*shape), draw.factors(*shape)))
    return draw.laid_out(draw.special(*shape, share=0.3 if reduce in ("amax", "amin") else 0.05))


def _shapes(draw: Draw) -> tuple[Shape, int, Shape]:
    """Of a tensor, a dimension of it, and the shape of what is sent along that."""
    shape = draw.pick([(SHORT,), (4, 17), (3, 4, 5)])
    dim = draw.integer(-len(shape), len(shape))
    return shape, dim, resized(shape, dim, shape[dim] + 2)


def by_element(draw: Draw) -> Iterator[Call]:
    for reduce in "sum", *reductions(draw):
        shape, dim, sent = _shapes(draw)
        index = draw.laid_out(draw.indices(shape[dim], *(max(length - draw.flag(), 1) for length in sent)))
        operands = _operands(draw, reduce, *shape), dim, index, _operands(draw, reduce, *sent)
        yield Call(*operands, reduce, include_self=draw.flag())


def by_row(draw: Draw) -> Iterator[Call]:
    """An index that is broadcast along the rows, as in a graph network, often has a kernel of its own."""
    reduce = draw.pick(["sum", *reductions(draw)])
    input, src = (np.ascontiguousarray(_operands(draw, reduce, rows, 17)) for rows in (4, 6))
    yield Call(input, 0, broadcast(draw.indices(4, 6), 17).T, src, reduce, include_self=draw.flag())


def by_slice(draw: Draw) -> Iterator[Call]:
    for reduce in reductions(draw):
        shape, dim, sent = _shapes(draw)
        index = draw.laid_out(draw.indices(shape[dim], sent[dim]).astype(draw.pick([INT32, INT64])))
        operands = _operands(draw, reduce, *shape), dim, index, _operands(draw, reduce, *sent)
        yield Call(*operands, reduce, include_self=draw.flag())


def edges(draw: Draw) -> Iterator[Call]:
    """A lone element or none; and a count beyond what 8 or 16 bits can tell."""
    lone, none = (draw.factors(), 0, at(0), draw.factors()), (draw.special(3), 0, at(), draw.factors(0))
    yield Call(*draw.pick([lone, none]), draw.pick(reductions(draw)), include_self=draw.flag())
    for input, index, ones in long_runs(draw):
        yield Call(input, 0, index, ones + ones + ones, "mean", include_self=False)


@check(by_element, by_row, edges)
def scatter_reduce(
    input: Array, dim: int, index: Array, src: Array, reduce: str, include_self: bool = True
) -> Expected:
    return reduced(input, scattered_places(input, dim, index), corner(src, index), reduce, include_self)


# In bool and complex, torch has it for some shapes and options only.
@check(by_slice, edges, dtypes=REAL)
def index_reduce(
    input: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool = True
) -> Expected:
    return reduced(input, sliced_places(input, dim, index), source, reduce, include_self)


INVALID: Invalid = [
    ("scatter_reduce index_reduce", lambda x: Call(x(3), 0, at(0, 3), x(2), "prod")),
    ("scatter_reduce index_reduce", lambda x: Call(x(3), 0, at(0, 1, 2), x(2), "prod")),
]
