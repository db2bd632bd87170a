import numpy as np

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, i64

SIGHTINGS = [
    Sighting(
        "half-precision-steps",
        "repeat_interleave",
        Call(bf16(5), repeats=i64(600), cotangents=(bf16(*[1] * 600),)),
        bf16(600),
        bf16(256),
    ),
    Sighting(
        "half-precision-steps",
        "tile",
        Call(bf16(5), (257, 3), cotangents=(np.tile(bf16(1), (257, 3)),)),
        bf16(257 * 3),
        bf16(768),
    ),
]
