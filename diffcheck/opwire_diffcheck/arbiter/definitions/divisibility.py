"""Common divisors and multiples."""

import math

from opwire_diffcheck.arbiter.numbers import Definition

ELEMENTWISE: dict[str, Definition] = {
    "gcd": lambda input, other: math.gcd(int(input), int(other)),
    "lcm": lambda input, other: math.lcm(int(input), int(other)),
}
