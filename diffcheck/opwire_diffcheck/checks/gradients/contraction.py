"""Gradients of sums of products. Each is such a sum again, of the cotangent and the other factors."""

from collections.abc import Sequence
from typing import Any

from opwire_diffcheck.checks import contraction
from opwire_diffcheck.checks.kit.contractions import gradients_of, letters_of
from opwire_diffcheck.checks.kit.dtypes import INEXACT, Array
from opwire_diffcheck.checks.kit.expected import Answer
from opwire_diffcheck.checks.kit.gradient import gradient


def _of_equation(g: Array, equation: str, *operands: Array) -> Answer:
    """Besides the forward pass's partial results, the terms for a broadcast operand are stored."""
    inputs, output = letters_of(equation)
    only_multiplies = set("".join(inputs)) == set(output)
    is_broadcast = only_multiplies or any(1 in it.shape for it in operands)
    stores = contraction.partial_results(equation, operands) + is_broadcast
    return gradients_of(g, equation, *operands, stores=stores)


@gradient(contraction.einsum, contraction.equations, dtypes=INEXACT)
def einsum(g: Array, equation: str, operands: Sequence[Array]) -> Answer:
    return _of_equation(g, contraction.spelled_out(equation, operands), *operands)


@gradient(contraction.tensordot, dtypes=INEXACT)
def tensordot(g: Array, a: Array, b: Array, dims: Any = 2) -> Answer:
    return _of_equation(g, contraction.over_pairs(a, b, dims), a, b)


@gradient(contraction.inner, dtypes=INEXACT)
def inner(g: Array, input: Array, other: Array) -> Answer:
    stores = not (input.ndim and other.ndim)
    return gradients_of(g, contraction.over_last(input, other), input, other, stores=stores)


@gradient(contraction.multi_dot, dtypes=INEXACT)
def multi_dot(g: Array, tensors: Sequence[Array]) -> Answer:
    return gradients_of(g, contraction.along_chain(tensors), *tensors, stores=len(tensors) - 2)
