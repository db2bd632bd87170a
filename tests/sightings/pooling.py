from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16

SIGHTINGS = [
    Sighting(
        "half-precision-steps",
        "nn.functional.adaptive_avg_pool1d",
        Call(bf16([1]), 300, cotangents=(bf16([1] * 300),)),
        bf16([300]),
        bf16([256]),
    ),
]
