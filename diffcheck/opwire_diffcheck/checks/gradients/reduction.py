"""Gradients of reductions."""

from collections.abc import Callable, Iterator

import numpy as np

from opwire_diffcheck.checks import reduction
from opwire_diffcheck.checks.gradients.arithmetic import maximum, minimum
from opwire_diffcheck.checks.gradients.inputs import lanes_of_factors, lanes_with_ties, short_lanes
from opwire_diffcheck.checks.gradients.products import of_products
from opwire_diffcheck.checks.kit.bounds import Definition
from opwire_diffcheck.checks.kit.check import Call, Check, Inputs
from opwire_diffcheck.checks.kit.draw import LONG, SHORT, Draw
from opwire_diffcheck.checks.kit.dtypes import Array, DType, format_of, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import Cotangents, cast_error, gradient, with_pullback, within
from opwire_diffcheck.checks.kit.lanes import Dims, Lanes
from opwire_diffcheck.checks.kit.log_sums import extreme_logs
from opwire_diffcheck.checks.kit.picks import picked_by_rows
from opwire_diffcheck.checks.kit.routing import picked
from opwire_diffcheck.checks.kit.steps import Computed, step_roundoff
from opwire_diffcheck.checks.reduction import in_a_wider_dtype, over_several_dims, with_gaps


def over(lanes: Callable[[Draw], Iterator[tuple[Array, int]]]) -> Inputs:
    """Each tensor along its dimension, and a lane of the last one as a whole."""

    def inputs(draw: Draw) -> Iterator[Call]:
        for tensor, dim in lanes(draw):
            yield Call(tensor, dim=dim, keepdim=draw.flag())
        yield Call(np.moveaxis(tensor, dim, -1)[0])

    return inputs


def all_of_many(draw: Draw) -> Iterator[Call]:
    yield Call(draw.special(LONG))


def all_with_ties(draw: Draw) -> Iterator[Call]:
    yield Call(draw.laid_out(draw.tied(4, 5)))


def against_a_tensor(draw: Draw) -> Iterator[Call]:
    yield Call(draw.tied(SHORT), other=draw.tied(SHORT))


def logs(draw: Draw) -> Iterator[Call]:
    for tensor, dim in *short_lanes(draw), *extreme_logs(draw):
        yield Call(tensor, dim, keepdim=draw.flag())
    yield Call(draw.ordinary(3, 4, 5), (0, -1))


@gradient(reduction.sum, over(short_lanes), over_several_dims, all_of_many, in_a_wider_dtype)
def sum(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Answer:
    lanes = Lanes(input.shape, dim)
    spread = lanes.tensor(lanes.rows_of_output(g))
    return within(spread, cast_error(spread, input), input)


@gradient(reduction.mean, over(short_lanes), over_several_dims, all_of_many, in_a_wider_dtype)
def mean(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Answer:
    lanes = Lanes(input.shape, dim)
    spread, count = (Computed.given(it, input.dtype) for it in (lanes.rows_of_output(g), lanes.length))
    share = spread * (1 / count)
    return within(lanes.tensor(share.value), lanes.tensor(share.error), input)


@gradient(reduction.prod, over(lanes_of_factors), in_a_wider_dtype)
def prod(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Answer:
    lanes = Lanes(input.shape, dim)
    is_last = np.arange(lanes.length) == lanes.length - 1
    return of_products(lanes.rows_of_output(g).reshape(-1, 1) * is_last, input, lanes)


@gradient(reduction.amax, over(lanes_with_ties), over_several_dims)
def amax(g: Array, input: Array, dim: Dims = None, keepdim: bool = False) -> Answer:
    return _of_extreme(np.max, g, input, dim)


@gradient(reduction.amin, over(lanes_with_ties), over_several_dims)
def amin(g: Array, input: Array, dim: Dims = None, keepdim: bool = False) -> Answer:
    return _of_extreme(np.min, g, input, dim)


@gradient(reduction.max, over(lanes_with_ties), all_with_ties, against_a_tensor)
def max(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, other: Array | None = None
) -> Answer:
    return _of_extreme(np.max, g, input, dim) if other is None else _of_pair(maximum, g, input, other)


@gradient(reduction.min, over(lanes_with_ties), all_with_ties, against_a_tensor)
def min(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, other: Array | None = None
) -> Answer:
    return _of_extreme(np.min, g, input, dim) if other is None else _of_pair(minimum, g, input, other)


@gradient(reduction.nansum, over(short_lanes), over_several_dims, with_gaps, in_a_wider_dtype)
def nansum(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Answer:
    lanes = Lanes(input.shape, dim)
    spread = lanes.tensor(lanes.rows_of_output(g)) * ~np.isnan(widen(input))
    return within(spread, cast_error(spread, input), input)


@gradient(reduction.nanmean, over(short_lanes), over_several_dims, with_gaps, in_a_wider_dtype)
def nanmean(
    g: Array, input: Array, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Answer:
    lanes = Lanes(input.shape, dim)
    counts = ~np.isnan(lanes.rows(input))
    spread, count = (
        Computed.given(it, input.dtype) for it in (lanes.rows_of_output(g), counts.sum(1, keepdims=True))
    )
    share = spread * (1 / count)
    return within(lanes.tensor(share.value * counts), lanes.tensor(share.error * counts), input)


@gradient(reduction.logsumexp, logs)
def logsumexp(g: Array, input: Array, dim: Dims, keepdim: bool = False) -> Answer:
    """g * exp(x - y), from an output y that is as far off as its bound and its stored steps allow."""
    lanes, step = Lanes(input.shape, dim), step_roundoff(input.dtype)
    output = reduction.logsumexp.reference(input, dim)
    assert isinstance(output, Expected)
    y, y_error = (lanes.rows_of_output(np.asarray(it)) for it in (output.value, output.error))
    exponent = lanes.rows(input) - y
    value = lanes.rows_of_output(g) * np.exp(exponent)
    drift = y_error + step * (np.abs(y) + np.abs(exponent) + 2 * np.log1p(lanes.length) + 7)
    error = np.where(value == 0, 0, np.abs(value) * np.expm1(drift)) + 2 * format_of(input.dtype).smallest
    return within(lanes.tensor(value), lanes.tensor(error), input)


def _of_both_extremes(call: Call, cotangents: Cotangents) -> list[Expected]:
    (input,), dim = call.args, call.kwargs.get("dim")
    lanes = Lanes(input.shape, dim)
    weights = np.hstack([lanes.rows_of_output(it) for it in cotangents if it is not None])
    return [picked_by_rows(weights, input, dim, np.sort(lanes.rows(input))[:, [0, -1]])]


aminmax = with_pullback(reduction.aminmax, _of_both_extremes, [over(lanes_with_ties), all_with_ties])


def _of_extreme(reduce: Definition, g: Array, input: Array, dim: Dims) -> Expected:
    return picked(g, input, dim, np.asarray(reduce(widen(input), axis=dim if input.ndim else None)))


def _of_pair(elementwise: Check, g: Array, input: Array, other: Array) -> Answer:
    assert elementwise.gradient is not None
    return elementwise.gradient.reference(input, other, cotangents=(g,))
