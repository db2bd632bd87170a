from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16

ONES = bf16(*[[[1]]] * 300)

SIGHTINGS = [
    Sighting(
        "half-precision-steps",
        "addmv",
        Call(bf16(-288, 0), bf16([17, 0], [0, 0]).T, bf16(17, 0)),
        bf16(17 * 17 - 288, 0),
        bf16(0, 0),
    ),
    Sighting(
        "half-precision-steps",
        "addr",
        Call(bf16([-288]), bf16(17), bf16(17)),
        bf16([17 * 17 - 288]),
        bf16([0]),
    ),
    Sighting("half-precision-steps", "addbmm", Call(bf16([0]), ONES, ONES), bf16([300]), bf16([256])),
    Sighting(
        "beta-ignored",
        "addmv",
        Call(bf16(3, 5), bf16(*[[1] * 2049] * 2), bf16(*[1] * 2049), beta=2, alpha=0),
        bf16(6, 10),
        bf16(3, 5),
    ),
]
