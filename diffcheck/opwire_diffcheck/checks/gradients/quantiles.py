"""Gradients of medians, quantiles and modes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opwire_diffcheck.checks import quantiles
from opwire_diffcheck.checks.gradients.inputs import lanes_with_ties, short_lanes
from opwire_diffcheck.checks.gradients.reduction import all_with_ties, over
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call, Check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, round_to, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import gradient, outputs_of, values_of, within
from opwire_diffcheck.checks.kit.picks import picked_by_rows
from opwire_diffcheck.checks.kit.routing import picked
from opwire_diffcheck.checks.reduction import gapped, with_gaps


def one_commonest(draw: Draw) -> Iterator[Call]:
    """Most of each lane is one value, so that there is no choice of modes."""
    for tensor, dim in short_lanes(draw):
        values = np.array(tensor)
        lanes = np.moveaxis(np.atleast_1d(values), dim, 0)
        lanes[draw.rng.permutation(len(lanes))[: len(lanes) // 2 + 1]] = lanes[0].copy()
        yield Call(draw.laid_out(values), dim=dim, keepdim=draw.flag())


def exact_shares(draw: Draw) -> Iterator[Call]:
    """Shares of few bits, so that no rank rounds. An odd number of 128ths falls between two elements."""

    def between(*shape: int) -> Array:
        return round_to((2 * draw.indices(64, *shape) + 1) / 128, draw.dtype)

    for tensor, dim in short_lanes(draw):
        if tensor.size:
            yield Call(tensor, draw.pick([0, 1, 0.5, between().item()]), dim=dim, keepdim=draw.flag())
    for way in quantiles.INTERPOLATIONS:
        yield Call(draw.ordinary(3, 6), between(2), dim=1, interpolation=way)
    yield Call(gapped(draw, 5, 9)[:-2], between().item(), dim=1)
    yield Call(draw.ordinary(3, 4), between())
    yield Call(draw.ordinary(7), round_to(0.5, draw.dtype))


def _never_picked(input: Array) -> Array:
    """Infinity for each NaN that is skipped, whose gradient is zero."""
    return np.where(np.isnan(widen(input)), round_to(np.inf, input.dtype), input)


def _value(forward: Check, input: Array, dim: int | None) -> Array:
    return values_of(outputs_of(forward, Call(input, dim))[0])


@gradient(quantiles.median, over(lanes_with_ties), all_with_ties)
def median(g: Array, input: Array, dim: int | None = None, keepdim: bool = False) -> Expected:
    return picked(g, input, dim, _value(quantiles.median, input, dim))


@gradient(quantiles.nanmedian, over(short_lanes), all_with_ties, with_gaps)
def nanmedian(g: Array, input: Array, dim: int | None = None, keepdim: bool = False) -> Expected:
    is_empty = np.isnan(widen(input)).all(dim, keepdims=True)
    return picked(g, _never_picked(input), dim, _value(quantiles.nanmedian, input, dim)).unspecified(is_empty)


@gradient(quantiles.mode, one_commonest)
def mode(g: Array, input: Array, dim: int = -1, keepdim: bool = False) -> Expected:
    return picked(g, input, dim, _value(quantiles.mode, input, dim))


@gradient(quantiles.quantile, exact_shares)
def quantile(
    g: Array,
    input: Array,
    q: Array | float,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Answer:
    return _of_quantile(g, input, q, dim, interpolation, quantiles.Ranked.of(input, q, dim, skips_nan=False))


@gradient(quantiles.nanquantile, exact_shares)
def nanquantile(
    g: Array,
    input: Array,
    q: Array | float,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Answer:
    ranked = quantiles.Ranked.of(input, q, dim, skips_nan=True)
    return _of_quantile(g, _never_picked(input), q, dim, interpolation, ranked)


def _of_quantile(
    g: Array, input: Array, q: Array | float, dim: int | None, interpolation: str, ranked: quantiles.Ranked
) -> Answer:
    below, above, weight = ranked.neighbours(interpolation)
    weights = widen(g).reshape(np.size(q), -1).T
    by_input = picked_by_rows(
        np.hstack([weights * (1 - weight), weights * weight]), input, dim, np.hstack([below, above])
    )
    # The lower share may be taken as the cotangent less the upper one.
    error = np.where(by_input.value != 0, gamma(2, input.dtype) * np.abs(weights).sum(1).max(), 0)
    by_input = replace(by_input, error=by_input.error + error).unspecified(
        np.isinf(widen(input)).all(dim, keepdims=True)
    )
    if not isinstance(q, np.ndarray):
        return by_input
    if interpolation != "linear":
        return by_input, within(0.0, 0.0, q)
    # At a whole rank these two slopes differ, and anything between them is right.
    starts = np.ceil(ranked.ranks) - 1, np.floor(ranked.ranks)
    left, right = (weights * ranked.last * (ranked.at(it + 1) - ranked.at(it)) for it in starts)
    error = np.abs(left - right) / 2 + gamma(len(weights) + 3, input.dtype) * np.abs(right)
    return by_input, within(((left + right) / 2).sum(0).reshape(q.shape), error.sum(0).reshape(q.shape), q)
