from math import inf, nan

from opwire_diffcheck.checks import Call
from sightings import Sighting, f16, f32, u8

NORMALIZE, COSINE = "nn.functional.normalize", "nn.functional.cosine_similarity"
DISTANCE = "nn.functional.pairwise_distance"
LONG, LONG_FOR_HALF = f32([3 * 2.0**64, 4 * 2.0**64]), f16([3 * 15360, 4 * 15360])

SIGHTINGS = [
    Sighting("square-overflows", NORMALIZE, Call(LONG), f32([3 / 5, 4 / 5]), f32([0, 0])),
    Sighting("square-overflows", COSINE, Call(LONG, f32([1, 0])), f32(3 / 5), f32(0)),
    Sighting("square-overflows", DISTANCE, Call(LONG, f32([0, 0])), f32(5 * 2.0**64), f32(inf)),
    Sighting("half-precision-range", NORMALIZE, Call(LONG_FOR_HALF), f16([3 / 5, 4 / 5]), f16([0, 0])),
    Sighting("half-precision-range", COSINE, Call(LONG_FOR_HALF, f16([1, 0])), f16(3 / 5), f16(0)),
    Sighting("eps-underflows", NORMALIZE, Call(f16([0, 0])), f16([0, 0]), f16([nan, nan])),
    Sighting("difference-wraps", DISTANCE, Call(u8([1]), u8([2]), eps=0.0), f32(1), f32(255)),
    # Under eps, the cosine is x1 * sign(x2) / eps.
    Sighting(
        "clamp-ignored",
        COSINE,
        Call(f32([0.25]), f32([1]), eps=0.5, cotangents=(f32(1),)),
        (f32([2]), f32([0])),
        (f32([1]), f32([0])),
    ),
]
