"""Gradients of linear layers and look-ups."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opwire_diffcheck.checks import layer
from opwire_diffcheck.checks.kit.bounds import summed
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Answer, Expected
from opwire_diffcheck.checks.kit.gradient import added_up, gradient, unbroadcast, within
from opwire_diffcheck.checks.kit.steps import Computed

_MANY = 600


def _rows(tensor: Array) -> Array:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _contracted(tensor: Array, subscripts: str, *factors: Array) -> Expected:
    """A product of three factors has two stages, and may be stored after each."""

    def contract(*values: Array) -> Array:
        return np.asarray(np.einsum(subscripts, *values)).reshape(tensor.shape)

    further = len(factors) - 2
    expected = summed(contract, *factors, dtype=tensor.dtype, steps=further)
    if further:
        size = contract(*(np.abs(widen(it)) for it in factors))
        expected = layer.with_stores(expected, 2, size, tensor.dtype)
    return within(expected.value, expected.error, tensor)


def _of_bias(g: Array, bias: Array | None) -> list[Expected]:
    return [] if bias is None else [unbroadcast(widen(g), 0.0, bias)]


def large_batch(draw: Draw) -> Iterator[Call]:
    """Equal terms, on which a 16-bit accumulator stalls."""
    ones = np.ones((_MANY, 2), draw.dtype)
    yield Call(ones, draw.ordinary(2, 2), bias=draw.ordinary(2), cotangents=(ones.copy(),))


@gradient(layer.linear, layer.dense_layers, large_batch)
def linear(g: Array, input: Array, weight: Array, bias: Array | None = None) -> Answer:
    weights = _rows(g if weight.ndim == 2 else g[..., None])
    return (
        _contracted(input, "no,oi->ni", weights, np.atleast_2d(weight)),
        _contracted(weight, "no,ni->oi", weights, _rows(input)),
        *_of_bias(g, bias),
    )


def many_outputs(draw: Draw) -> Iterator[Call]:
    if draw.thorough:  # torch takes a pass for each
        one, weight = np.ones(1, draw.dtype), np.ones((_MANY, 1, 1), draw.dtype)
        yield Call(one, one.copy(), weight, cotangents=(np.ones(_MANY, draw.dtype),))


@gradient(layer.bilinear, layer.bilinear_layers, many_outputs)
def bilinear(g: Array, input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Answer:
    weights, x, y = map(_rows, (g, input1, input2))
    return (
        _contracted(input1, "no,oij,nj->ni", weights, weight, y),
        _contracted(input2, "no,oij,ni->nj", weights, weight, x),
        _contracted(weight, "no,ni,nj->oij", weights, x, y),
        *_of_bias(g, bias),
    )


def frequent_row(draw: Draw) -> Iterator[Call]:
    yield Call(draw.indices(1, _MANY), draw.ordinary(2, 1), cotangents=(np.ones((_MANY, 1), draw.dtype),))


@gradient(layer.embedding, layer.look_ups, frequent_row)
def embedding(
    g: Array,
    input: Array,
    weight: Array,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    **_: Any,
) -> Expected:
    """Not the slope, where `padding_idx` or `scale_grad_by_freq` says otherwise."""
    rows, terms = input.ravel(), Computed.given(_rows(g), weight.dtype)
    if scale_grad_by_freq:
        terms = terms * (1 / np.bincount(rows)[rows, None])

    def add(each: Array) -> Array:
        sums = np.zeros(weight.shape)
        np.add.at(sums, rows, each)
        if padding_idx is not None:
            sums[padding_idx] = 0
        return sums

    return added_up(add, terms.value, terms.error, weight)
