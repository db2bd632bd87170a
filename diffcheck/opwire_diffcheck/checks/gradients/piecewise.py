"""Gradients of the activations that are pieced together from lines."""

from collections.abc import Iterator

import numpy as np

from opwire_diffcheck.checks import piecewise
from opwire_diffcheck.checks.gradients.inputs import one_operand
from opwire_diffcheck.checks.kit.check import Call
from opwire_diffcheck.checks.kit.conditioning import corner, either, through_zero
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import SHORT, Draw, broadcast, offset, stepped, transposed
from opwire_diffcheck.checks.kit.dtypes import Array, widen
from opwire_diffcheck.checks.kit.expected import Expected
from opwire_diffcheck.checks.kit.gradient import added_up, gradient, within
from opwire_diffcheck.checks.kit.steps import Computed


def channels(draw: Draw) -> Iterator[Call]:
    """A weight's gradient is a sum, in which one extreme term would hide the rest."""
    yield Call(*draw.pick([(draw.ordinary(), draw.ordinary()), (draw.ordinary(0, 3), draw.ordinary(3))]))
    yield Call(offset(draw.special(1, SHORT)), draw.ordinary(SHORT))
    yield Call(draw.ordinary(SHORT), draw.ordinary(1))
    yield Call(transposed(draw.ordinary(4, 4, 4)), stepped(draw.ordinary(4)))
    yield Call(broadcast(draw.tied(5), 4), draw.ordinary(5))


@derivative(piecewise.relu6, one_operand, piecewise.corners)
def relu6(x: Computed) -> Slope:
    return kink(x, 0, kink(x - 6, 1, 0))


@derivative(piecewise.hardtanh, one_operand, piecewise.intervals)
def hardtanh(x: Computed, min_val: Computed, max_val: Computed) -> Slope:
    return kink(x - min_val, 0, kink(x - max_val, 1, 0))


@derivative(piecewise.hardsigmoid, one_operand, piecewise.corners)
def hardsigmoid(x: Computed) -> Slope:
    return corner(np.abs(x) - 3, 1 / 6, 0)


@derivative(piecewise.hardswish, one_operand, piecewise.corners)
def hardswish(x: Computed) -> Slope:
    return corner(x + 3, 0, corner(x - 3, through_zero(x * (1 / 3) + 0.5), 1))


@derivative(piecewise.leaky_relu, one_operand, piecewise.slopes)
def leaky_relu(x: Computed, negative_slope: Computed) -> Slope:
    return kink(x, negative_slope.value, 1)


@gradient(piecewise.prelu, channels)
def prelu(g: Array, input: Array, weight: Array) -> tuple[Expected, Expected]:
    slopes = piecewise.along_channels(weight, input)
    x, cotangent = Computed.given(input, input.dtype), Computed.given(g, input.dtype)
    by_input, terms = cotangent * corner(x, slopes, 1), either(x > 0, 0, cotangent * x)
    others = tuple(axis for axis, length in enumerate(slopes.shape) if length == 1)
    return (
        within(np.where(np.isfinite(widen(input)), by_input.value, np.nan), by_input.error, input),
        added_up(
            lambda each: np.reshape(np.sum(each, others), weight.shape), terms.value, terms.error, weight
        ),
    )


@derivative(piecewise.hardshrink, one_operand, piecewise.widths)
def hardshrink(x: Computed, lambd: Computed) -> Slope:
    return kink(np.abs(x) - lambd, 0, 1)


@derivative(piecewise.softshrink, one_operand, piecewise.widths)
def softshrink(x: Computed, lambd: Computed) -> Slope:
    return kink(np.abs(x) - lambd, 0, 1)


@derivative(piecewise.threshold)
def threshold(x: Computed, threshold: Computed, value: Computed) -> Slope:
    return kink(x - threshold, 0, 1)
