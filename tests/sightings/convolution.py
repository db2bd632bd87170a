from math import nan

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, c64, f16

SIGHTINGS = [
    Sighting(
        "three-products-overflow",
        "nn.functional.conv1d",
        Call(c64([2.0**127 * (1 + 1j)]), c64([[0.5]])),
        c64([2.0**126 * (1 + 1j)]),
        c64([complex(nan, nan)]),
    ),
    Sighting(
        "half-precision-steps",
        "nn.functional.conv_transpose1d",
        Call(bf16([0.5, 0.5, 128]), bf16([[1, 1, 1]]), padding=2),
        bf16([0.5 + 0.5 + 128]),
        bf16([128]),
    ),
    Sighting(
        "half-precision-range",
        "nn.functional.conv_transpose1d",
        Call(f16([-60000, 60000]), f16([[2.5, 2.5]]), padding=1),
        f16([0]),
        f16([nan]),
    ),
    Sighting(
        "half-precision-steps",
        "nn.functional.conv1d",
        Call(bf16([1]), bf16([[128, 0.5, 0.5]]), padding=2, cotangents=(bf16([1, 1, 1]),)),
        (bf16([128 + 0.5 + 0.5]), bf16([[1, 1, 1]])),
        (bf16([128]), bf16([[1, 1, 1]])),
    ),
]
