"""Elementwise arithmetic of a few steps."""

from opwire_diffcheck.arbiter.definitions import core
from opwire_diffcheck.arbiter.numbers import Definition, mp, of_input, of_two

ELEMENTWISE: dict[str, Definition] = {
    "addcmul": lambda input, tensor1, tensor2, value=1: input + value * tensor1 * tensor2,
    "addcdiv": lambda input, tensor1, tensor2, value=1: input + value * tensor1 / tensor2,
    "lerp": lambda input, end, weight: (1 - weight) * input + weight * end,
    "hypot": of_two(mp.hypot),
    "square": lambda input: input * input,
    "float_power": core.ELEMENTWISE["pow"],
    "deg2rad": of_input(mp.radians),
    "rad2deg": of_input(mp.degrees),
}
CUT_ALONG_AN_AXIS = ["float_power"]
UNPROMOTED = ["float_power"]
