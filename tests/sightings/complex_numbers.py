from math import inf, nan, sqrt

from opwire_diffcheck.checks import Call
from sightings import Sighting, c64, f32

SIGHTINGS = [
    Sighting("modulus-overflows", "sgn", Call(c64(3e38 + 3e38j)), c64((1 + 1j) / sqrt(2)), c64(0)),
    Sighting("subnormal-divisor", "sgn", Call(c64(2.0**-149 * 1j)), c64(1j), c64(complex(nan, inf))),
    Sighting(
        "zero-modulus",
        "polar",
        Call(f32(0), f32(0), cotangents=(c64(1),)),
        (f32(1), f32(0)),
        (f32(0), f32(0)),
    ),
]
