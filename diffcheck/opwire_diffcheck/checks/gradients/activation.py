"""Gradients of activations."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from opwire_diffcheck.checks import activation
from opwire_diffcheck.checks.gradients.inputs import one_operand, short_lanes, tails
from opwire_diffcheck.checks.kit.bounds import gamma
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.conditioning import as_step, corner, either, step, through_zero
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.dtypes import FLOAT64, Array, DType, format_of, round_to, ulp, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import gradient, never_collapsed, within
from opwire_diffcheck.checks.kit.lanes import Lanes
from opwire_diffcheck.checks.kit.steps import Computed, larger, step_roundoff


def logits(draw: Draw) -> Iterator[Call]:
    yield from (Call(tensor, dim) for tensor, dim in short_lanes(draw))
    yield Call(np.stack([tails(draw, 19), draw.ordinary(19)], 1), 1)  # one output rounds to 1
    yield Call(round_to(widen(draw.ordinary(3, 19)) + 1000, draw.dtype), 1)
    yield Call(np.where(np.eye(5, 19, dtype=bool), round_to(-np.inf, draw.dtype), draw.ordinary(5, 19)), 1)
    yield Call(draw.ordinary(3, 19), -1, dtype=FLOAT64)


def _through_softmax(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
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


softmax = gradient(activation.softmax, logits)(_through_softmax)


@gradient(activation.softmin, logits)
def softmin(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
    return _through_softmax(np.asarray(-g), np.asarray(-input), dim)


@gradient(activation.log_softmax, logits)
def log_softmax(g: Array, input: Array, dim: int, dtype: DType | None = None) -> Expected:
    """g - exp(y) * sum(g), from outputs y that are as far off as the op's own bound allows."""
    lanes, output = Lanes(input.shape, dim), as_step(activation.log_softmax.reference(input, dim))
    y, weights = lanes.rows(output.value), lanes.rows(g)
    shares = np.exp(Computed(y, np.where(np.isfinite(y), lanes.rows(output.error), 0), input.dtype))
    drift = (gamma(lanes.length, input.dtype) + step_roundoff(input.dtype)) * np.abs(weights).sum(
        1, keepdims=True
    )
    slope = weights - shares * Computed(weights.sum(1, keepdims=True), drift, input.dtype)
    return within(lanes.tensor(slope.value), lanes.tensor(slope.error), input)


def _logistic(x: Computed) -> Computed:
    return either(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


@gradient(activation.glu)
def glu(g: Array, input: Array, dim: int = -1) -> Expected:
    cotangent, x, gate = (Computed.given(it, input.dtype) for it in (g, *np.split(input, 2, dim)))
    opening = _logistic(gate)
    by_gate = (opening * _logistic(-gate)).or_as(opening * (1 - opening)) * x * cotangent
    is_finite = np.isfinite(x.value) & np.isfinite(gate.value)
    slopes = cotangent * opening, by_gate
    value = np.concatenate([np.where(is_finite, it.value, np.nan) for it in slopes], dim)
    return never_collapsed(within(value, np.concatenate([it.error for it in slopes], dim), input))


@derivative(activation.relu, one_operand)
def relu(x: Computed) -> Slope:
    return kink(x, 0, 1)


@derivative(activation.elu, one_operand, activation.alphas)
def elu(x: Computed, alpha: Computed) -> Slope:
    return corner(x, alpha * np.exp(x), 1)


@derivative(activation.celu, one_operand, activation.alphas)
def celu(x: Computed, alpha: Computed) -> Slope:
    return corner(x, np.exp(x * (1 / alpha)) * alpha * (1 / alpha), 1)


@derivative(activation.selu, one_operand)
def selu(x: Computed) -> Slope:
    return corner(x, np.exp(x) * activation.SELU_ALPHA * activation.SELU_SCALE, activation.SELU_SCALE)


@derivative(activation.gelu, one_operand, activation.tanh_approximation)
def gelu(x: Computed, approximate: str) -> Slope:
    """The definition's own steps set the bound, with their cancellation in the left tail."""
    if approximate == "tanh":
        scale, cubic = math.sqrt(2 / math.pi), activation.GELU_CUBIC
        inner, steepness = scale * (x + cubic * x * x * x), scale * (1 + 3 * cubic * x * x)
        opening, curve = _logistic(2 * inner), np.tanh(inner)
        slope = opening + 2 * opening * _logistic(-2 * inner) * x * steepness
        slope = slope.or_as((1 + curve) / 2 + x / 2 * (1 - curve * curve) * steepness)
    else:
        bell = x * np.exp(-x * x / 2) / math.sqrt(math.tau)
        slope = (step(special.ndtr, x) + bell).or_as((1 + step(special.erf, x * math.sqrt(0.5))) / 2 + bell)
    return through_zero(slope, x > -2).unless(x > 40, 1).unless(x < -40, 0)


@derivative(activation.silu, one_operand)
def silu(x: Computed) -> Slope:
    opening = _logistic(x)
    slope = (opening * (1 + x * _logistic(-x))).or_as(opening * (1 + x * (1 - opening)))
    return through_zero(slope.unless(x > 800, 1), x > -2)


@derivative(activation.mish, one_operand)
def mish(x: Computed) -> Slope:
    soft = larger(x, 0) + np.log1p(np.exp(-np.abs(x)))
    gate, opening = np.tanh(soft), _logistic(x)
    slope = (gate + x * opening / np.cosh(soft) ** 2).or_as(gate + x * opening * (1 - gate * gate))
    return through_zero(slope.unless(x > 300, 1), x > -2)


@derivative(activation.softplus, one_operand, activation.sharpnesses)
def softplus(x: Computed, beta: Computed, threshold: Computed) -> Slope:
    return corner(beta * x - threshold, _logistic(beta * x), 1)


@derivative(activation.logsigmoid, one_operand)
def logsigmoid(x: Computed) -> Slope:
    return either(x < 0, 1 - _logistic(x), _logistic(-x))


@derivative(activation.softsign, one_operand)
def softsign(x: Computed) -> Slope:
    size = 1 + np.abs(x)
    return (1 / size / size).or_as(1 / size - np.abs(x) / size / size)


@derivative(activation.tanhshrink, one_operand)
def tanhshrink(x: Computed) -> Slope:
    square = np.tanh(x) * np.tanh(x)
    return square.or_as(1 - (1 - square) * 1)  # the cotangent is multiplied in before the difference
