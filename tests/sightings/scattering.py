from math import inf

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f16, i64

STALLS, OVERFLOWS = (bf16(256), bf16(1, 1)), (f16(40960), f16(40960, -40960))

SIGHTINGS = [
    Sighting(cause, op, Call(input, index, terms, accumulate=True), right, torch)
    for op, index in [("put", i64(0, 0)), ("index_put", [i64(0, 0)])]
    for cause, (input, terms), right, torch in [
        ("half-precision-steps", STALLS, bf16(256 + 1 + 1), bf16(256)),
        ("half-precision-range", OVERFLOWS, f16(40960 + 40960 - 40960), f16(inf)),
    ]
]
