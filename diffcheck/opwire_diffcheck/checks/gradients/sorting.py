"""Gradients of sorting."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import sorting
from opwire_diffcheck.checks.gradients.inputs import lanes_with_ties
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, outputs_of, values_of
from opwire_diffcheck.checks.kit.routing import picked


def to_sort(draw: Draw) -> Iterator[Call]:
    for tensor, dim in lanes_with_ties(draw):
        yield Call(tensor, dim=dim, descending=draw.flag(), stable=draw.flag())


def to_select(draw: Draw) -> Iterator[Call]:
    for tensor, dim in lanes_with_ties(draw):
        yield Call(
            tensor, draw.integer(0, np.atleast_1d(tensor).shape[dim]) + 1, dim=dim, largest=draw.flag()
        )


def to_rank(draw: Draw) -> Iterator[Call]:
    for call in to_select(draw):
        yield Call(*call.args, dim=call.kwargs["dim"], keepdim=draw.flag())


def in_columns(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor) for tensor, _ in lanes_with_ties(draw))


@gradient(sorting.sort, to_sort)
def sort(g: Array, input: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Expected:
    values, _ = outputs_of(sorting.sort, Call(input, dim, descending))
    return picked(g, input, dim, values_of(values))


@gradient(sorting.topk, to_select)
def topk(g: Array, input: Array, k: int, dim: int = -1, largest: bool = True) -> Expected:
    values, _ = outputs_of(sorting.topk, Call(input, k, dim, largest))
    return picked(g, input, dim, values_of(values))


@gradient(sorting.kthvalue, to_rank)
def kthvalue(g: Array, input: Array, k: int, dim: int = -1, keepdim: bool = False) -> Expected:
    values, _ = outputs_of(sorting.kthvalue, Call(input, k, dim))
    return picked(g, input, dim, values_of(values))


@gradient(sorting.msort, in_columns)
def msort(g: Array, input: Array) -> Expected:
    (values,) = outputs_of(sorting.msort, Call(input))
    return picked(g, input, 0, values_of(values))
