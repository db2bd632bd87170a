from math import inf, nan

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f16, f32, i64


def scalar(make, value):
    return make(value).reshape(())


SIGHTINGS = [
    Sighting(
        "infinite-running-mean",
        "var_mean",
        Call(f32([inf, 1, 2]), dim=1),
        (f32(nan), f32(inf)),
        (f32(nan), f32(nan)),
    ),
    Sighting("half-precision-steps", "cov", Call(bf16(128, 129)), scalar(bf16, 0.5), scalar(bf16, 1)),
    Sighting(
        "half-precision-range",
        "cov",
        Call(f16(*[200, -200] * 2), correction=0),
        scalar(f16, 200**2),
        scalar(f16, inf),
    ),
    Sighting(
        "half-precision-steps",
        "dist",
        Call(bf16(256, 256, 2), bf16(-1, -1, 1), p=1),
        scalar(bf16, 515),
        scalar(bf16, 512),
    ),
    Sighting(
        "integer-wraps", "cov", Call(i64(2**62, 3 * 2**61)), scalar(f32, 2.0**121), scalar(f32, 65 * 2.0**121)
    ),
]
