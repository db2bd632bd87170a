from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, i64

SIGHTINGS = [
    Sighting(
        "half-precision-steps",
        "take",
        Call(bf16(5), i64(*[0] * 600), cotangents=(bf16(*[1] * 600),)),
        bf16(600),
        bf16(256),
    ),
    Sighting(
        "half-precision-steps",
        "take_along_dim",
        Call(bf16([5]), i64([0, 0], [0, 0]), dim=0, cotangents=(bf16([256, -256], [1, 0]),)),
        bf16([256 - 256 + 1 + 0]),
        bf16([0]),
    ),
]
