"""Activations."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks.kit.bounds import budget, gamma
from opwire_diffcheck.checks.kit.check import Call, check
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import FLOAT64, FLOATS, REAL, Array, DType, round_to, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.inputs import lanes, unary
from opwire_diffcheck.checks.kit.refusals import Invalid, no_such_required_dim


def logits(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor, dim) for tensor, dim in lanes(draw))
    yield Call(round_to(widen(draw.ordinary(3, 19)) + 1000, draw.dtype), 1)  # exp alone would overflow
    yield Call(round_to(widen(draw.ordinary(19, 19)) * 30, draw.dtype), draw.integer(0, 2))
    yield Call(draw.ordinary(3, 19), -1, dtype=FLOAT64)


@check(logits, dtypes=FLOATS)
def softmax(input: Array, dim: int, dtype: DType | None = None) -> Expected:
    x, dtype = np.atleast_1d(widen(input)), dtype or input.dtype
    shifted = x - x.max(dim, keepdims=True, initial=-np.inf)
    value = np.exp(shifted) / np.exp(shifted).sum(dim, keepdims=True)
    # exp magnifies the rounding of its argument by that argument, and adds four roundoffs of its own.
    each = np.where(value > 0, 4 - shifted, 0)
    steps = each + (value * each).sum(dim, keepdims=True) + x.shape[dim] + 2
    error = (gamma(steps, dtype) * value).reshape(input.shape)
    return Expected(value.reshape(input.shape), dtype, budget(2, dtype), error)


@check(unary, dtypes=REAL, op="nn.functional.relu")
def relu(input: Array) -> Expected:
    x = widen(input)
    return Expected(np.where(x <= 0, 0, x), input.dtype).either_zero((x == 0) & np.signbit(x))


INVALID: Invalid = [("softmax", no_such_required_dim)]
