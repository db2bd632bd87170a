"""Reductions over one dimension, several, or all."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opwire_diffcheck.checks.kit.bounds import Definition, multiplied, summed
from opwire_diffcheck.checks.kit.check import Call, Inputs, check
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw, stepped
from opwire_diffcheck.checks.kit.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INEXACT,
    INT64,
    ORDERED,
    REAL,
    UINT8,
    Array,
    DType,
    is_complex,
    is_inexact,
    round_to,
    widen,
)
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.inputs import lanes
from opwire_diffcheck.checks.kit.ordering import has_both_zeros, positions
from opwire_diffcheck.checks.kit.refusals import Invalid, no_such_dim

Dims = int | tuple[int, ...] | None


def over_one_dim(values: Callable[..., Array] = Draw.ordinary, empty: bool = True) -> Inputs:
    def inputs(draw: Draw) -> Iterator[Call]:
        for tensor, dim in lanes(draw, values, empty):
            yield Call(tensor, dim=dim, keepdim=True) if draw.flag() else Call(tensor, dim=dim)
        strided = stepped(values(draw, 5, 14))
        yield Call(draw.pick([strided, strided.T]))
        yield Call(draw.special(SHORT, share=0.05))

    return inputs


def over_several_dims(draw: Draw) -> Iterator[Call]:
    dims = draw.pick([(0, 2), (-1, 1), (0, 1, 2)])
    yield Call(draw.laid_out(draw.ordinary(3, 4, 5)), dim=dims, keepdim=draw.flag())


def in_a_wider_dtype(draw: Draw) -> Iterator[Call]:
    yield Call(draw.factors(3, 19), dim=1, dtype=COMPLEX128 if is_complex(draw.dtype) else FLOAT64)


def against_a_tensor(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(3, SHORT), other=draw.special(SHORT))


def one_exception(draw: Draw) -> Iterator[Call]:
    """Rows that one element decides, and a last row without such an element."""
    rows = np.eye(SHORT + 1, SHORT, dtype=BOOL)
    yield Call(rows.astype(draw.dtype), dim=1)
    yield Call((~rows).astype(draw.dtype), dim=1)
    yield Call(np.full(LONG, draw.flag(), draw.dtype))


@check(over_one_dim(), over_several_dims, in_a_wider_dtype)
def sum(input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Expected:
    dtype = dtype or (input.dtype if is_inexact(input.dtype) else INT64)
    return summed(partial(np.sum, axis=dim, keepdims=keepdim), round_to(input, dtype), dtype=dtype)


@check(over_one_dim(), over_several_dims, in_a_wider_dtype, dtypes=INEXACT)
def mean(input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Expected:
    add = partial(np.sum, axis=dim, keepdims=keepdim)
    total = summed(add, input, dtype=dtype or input.dtype, steps=2)
    count = add(np.ones(input.shape))
    average = np.asarray(total.value / count)
    return Expected(average, total.dtype, total.ulps, total.error / count, tolerated=total.tolerated)


@check(over_one_dim(Draw.factors), in_a_wider_dtype, takes_out=lambda call: "dim" in call.kwargs)
def prod(input: Array, dim: int | None = None, keepdim: bool = False, dtype: DType | None = None) -> Expected:
    dtype = dtype or (input.dtype if is_inexact(input.dtype) else INT64)
    return multiplied(partial(np.prod, axis=dim, keepdims=keepdim), round_to(input, dtype), dtype)


@check(over_one_dim(empty=False), over_several_dims, dtypes=ORDERED)
def amax(input: Array, dim: Dims = None, keepdim: bool = False) -> Expected:
    return _extreme(np.max, input, dim, keepdim)


@check(over_one_dim(empty=False), over_several_dims, dtypes=ORDERED)
def amin(input: Array, dim: Dims = None, keepdim: bool = False) -> Expected:
    return _extreme(np.min, input, dim, keepdim)


@check(over_one_dim(empty=False), dtypes=REAL)
def argmax(input: Array, dim: int | None = None, keepdim: bool = False) -> Expected:
    return _position(np.argmax, input, dim, keepdim)


@check(over_one_dim(empty=False), dtypes=REAL)
def argmin(input: Array, dim: int | None = None, keepdim: bool = False) -> Expected:
    return _position(np.argmin, input, dim, keepdim)


@check(over_one_dim(empty=False), against_a_tensor, dtypes=ORDERED)
def max(input: Array, dim: int | None = None, keepdim: bool = False, other: Array | None = None) -> Answer:
    if other is not None:
        return _extreme(np.max, np.stack(np.broadcast_arrays(input, other)), 0, False)
    values = _extreme(np.max, input, dim, keepdim)
    return values if dim is None else (values, _position(np.argmax, input, dim, keepdim))


@check(over_one_dim(empty=False), against_a_tensor, dtypes=ORDERED)
def min(input: Array, dim: int | None = None, keepdim: bool = False, other: Array | None = None) -> Answer:
    if other is not None:
        return _extreme(np.min, np.stack(np.broadcast_arrays(input, other)), 0, False)
    values = _extreme(np.min, input, dim, keepdim)
    return values if dim is None else (values, _position(np.argmin, input, dim, keepdim))


def _extreme(reduce: Definition, input: Array, dim: Dims, keepdim: bool) -> Expected:
    x = widen(input)
    value = np.asarray(reduce(x, axis=dim, keepdims=keepdim))
    return Expected(value, input.dtype).either_zero(has_both_zeros(x, dim, keepdim))


def _position(find: Definition, input: Array, dim: int | None, keepdim: bool) -> Expected:
    x = widen(input)
    if dim is None or x.ndim == 0:
        return positions(x.ravel(), np.asarray(find(x, keepdims=keepdim)), 0)
    return positions(x, np.asarray(find(x, axis=dim, keepdims=keepdim)), dim)


@check(over_one_dim(), over_several_dims, one_exception)
def all(input: Array, dim: Dims = None, keepdim: bool = False) -> Expected:
    return _truth(np.all(widen(input) != 0, axis=dim, keepdims=keepdim), input.dtype)


@check(over_one_dim(), over_several_dims, one_exception)
def any(input: Array, dim: Dims = None, keepdim: bool = False) -> Expected:
    return _truth(np.any(widen(input) != 0, axis=dim, keepdims=keepdim), input.dtype)


def _truth(value: object, given: DType) -> Expected:
    """Bool, except that torch keeps uint8."""
    return Expected(np.asarray(value), UINT8 if given == UINT8 else BOOL)


INVALID: Invalid = [
    ("sum mean prod max min amax amin argmax argmin all any", no_such_dim),
    ("max min argmax argmin", lambda x: Call(x(2, 0), dim=1)),
]
