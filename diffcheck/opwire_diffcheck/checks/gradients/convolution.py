"""Gradients of convolutions: each is the same sum, with another of its three factors left out."""

from functools import partial
from typing import Any

from opwire_diffcheck.checks import convolution
from opwire_diffcheck.checks.convolution import forward, layers, products, transposed
from opwire_diffcheck.checks.kit.check import Check
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient


def _of_convolution(
    g: Array, input: Array, weight: Array, bias: Array | None = None, **options: Any
) -> tuple[Expected, ...]:
    it, summing = forward(input, weight, **options), partial(products, dtype=g.dtype)
    by_input, by_weight = summing(it.image, g, _conjugate(weight)), summing(it.weight, g, _conjugate(input))
    return by_input, by_weight, *_of_bias(g, bias, len(it.batch))


def _of_transposed(
    g: Array, input: Array, weight: Array, bias: Array | None = None, **options: Any
) -> tuple[Expected, ...]:
    it, summing = transposed(input, weight, **options), partial(products, dtype=g.dtype)
    by_input, by_weight = summing(it.maps, g, _conjugate(weight)), summing(it.weight, _conjugate(input), g)
    return by_input, by_weight, *_of_bias(g, bias, len(it.batch))


def _of_bias(g: Array, bias: Array | None, channel_axis: int) -> list[Expected]:
    others = tuple(axis for axis in range(g.ndim) if axis != channel_axis)
    return [] if bias is None else [products(lambda each: each.sum(others), g, dtype=g.dtype)]


def _conjugate(tensor: Array) -> Array:
    return tensor.conj() if tensor.dtype.kind == "c" else tensor


def _with_gradient(check: Check, rank: int, is_transposed: bool) -> Check:
    declare = gradient(check, partial(layers, rank, is_transposed), dtypes=INEXACT)
    return declare(_of_transposed if is_transposed else _of_convolution)


conv1d = _with_gradient(convolution.conv1d, 1, False)
conv2d = _with_gradient(convolution.conv2d, 2, False)
conv3d = _with_gradient(convolution.conv3d, 3, False)
conv_transpose1d = _with_gradient(convolution.conv_transpose1d, 1, True)
conv_transpose2d = _with_gradient(convolution.conv_transpose2d, 2, True)
