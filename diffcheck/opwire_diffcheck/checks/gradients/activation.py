"""Gradients of activations."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import activation
from opwire_diffcheck.checks.gradients.inputs import one_operand, short_lanes, tails
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import FLOAT64, Array, DType, format_of, round_to, ulp, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, never_collapsed, within
from opwire_diffcheck.checks.kit.lanes import Lanes
from opwire_diffcheck.checks.kit.steps import Computed, step_roundoff


def logits(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor, dim) for tensor, dim in short_lanes(draw))
    yield Call(np.stack([tails(draw, 19), draw.ordinary(19)], 1), 1)  # one output rounds to 1
    yield Call(round_to(widen(draw.ordinary(3, 19)) + 1000, draw.dtype), 1)
    yield Call(np.where(np.eye(5, 19, dtype=bool), round_to(-np.inf, draw.dtype), draw.ordinary(5, 19)), 1)
    yield Call(draw.ordinary(3, 19), -1, dtype=FLOAT64)


@gradient(activation.softmax, logits)
def softmax(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
    """y * (g - sum(g * y)), from outputs y that are as far off as the op's own bound allows."""
    lanes, limits = Lanes(input.shape, dim), format_of(input.dtype)
    output = activation.softmax.reference(input, dim)
    assert isinstance(output, Expected)
    y, weights = lanes.rows(output.value), lanes.rows(g)
    y_error = lanes.rows(np.asarray(output.error + output.ulps * ulp(output.value, input.dtype)))
    # Written as the sum over j of y[j] * (g[i] - g[j]), the difference survives a y[i] near 1.
    gaps = weights[:, :, None] - weights[:, None, :]
    difference = (gaps * y[:, None, :]).sum(2)
    steps = gamma(lanes.length, input.dtype) + 3 * step_roundoff(input.dtype)
    term_error = y_error + steps * y
    difference_error = (np.abs(weights) * term_error).sum(1, keepdims=True) + steps * np.abs(weights)
    error = y_error * np.abs(difference) + (y + y_error) * difference_error + limits.smallest
    is_certain = np.abs(difference) > 2 * (np.abs(gaps) * term_error[:, None, :]).sum(2)
    expected = within(lanes.tensor(y * difference), lanes.tensor(error), input)
    return never_collapsed(expected, lanes.tensor(is_certain & (y > 1 - limits.eps)))


@derivative(activation.relu, one_operand)
def relu(x: Computed) -> Slope:
    return kink(x, 0, 1)
