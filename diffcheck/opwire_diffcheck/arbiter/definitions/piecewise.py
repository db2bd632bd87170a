"""The activations that are pieced together from lines, and do more than select."""

from typing import Any

import numpy as np

from opwire_diffcheck.arbiter.numbers import Definition, mp


def _hardsigmoid(input: Any) -> Any:
    return mp.mpf(min(max(input + 3, 0), 6)) / 6


def _softshrink(input: Any, lambd: Any = 0.5) -> Any:
    return mp.sign(input) * max(abs(input) - lambd, 0)


def _leaky_relu(input: Any, negative_slope: Any = 0.01) -> Any:
    return input if input > 0 else negative_slope * input


def _prelu(input: Any, weight: Any) -> Any:
    slopes = weight.reshape([-1 if axis == 1 else 1 for axis in range(input.ndim)])
    return np.frompyfunc(_leaky_relu, 2, 1)(input, slopes)


ELEMENTWISE: dict[str, Definition] = {
    "nn.functional.hardsigmoid": _hardsigmoid,
    "nn.functional.hardswish": lambda input: input * _hardsigmoid(input),
    "nn.functional.leaky_relu": _leaky_relu,
    "nn.functional.softshrink": _softshrink,
}
WHOLE: dict[str, Definition] = {"nn.functional.prelu": _prelu}
