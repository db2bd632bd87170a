from math import nan

from opwire_diffcheck.checks import Call
from sightings import Sighting, c128

# exp(-720) is 2e-313, which changes no digit of 1.
SIGHTINGS = [
    Sighting(
        "subnormal-divisor",
        "logcumsumexp",
        Call(c128(1, -719 + 1j), 0),
        c128(1, 1),
        c128(1, complex(nan, nan)),
    )
]
