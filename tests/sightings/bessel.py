from math import inf, nan

import mpmath
from mpmath import diff

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f16, f32, f64


def scaled(x):
    return mpmath.besseli(0, x) / mpmath.exp(x)


with mpmath.workprec(200):
    SIGHTINGS = [
        Sighting("exp-overflows", "i0", Call(f32(89)), f32(float(mpmath.besseli(0, 89))), f32(inf)),
        Sighting("nan-at-infinity", "i0", Call(f32(inf)), f32(inf), f32(nan)),
        Sighting("nan-at-infinity", "special.bessel_j0", Call(f32(inf)), f32(0), f32(nan)),
        Sighting(
            "half-precision-steps",
            "special.i0e",
            Call(bf16(1.5703125)),
            bf16(float(scaled(1.5703125))),
            bf16(0.359375),
        ),
        Sighting(
            "lost-leading-term",
            "special.bessel_j0",
            Call(f64(5.5)),
            f64(float(mpmath.besselj(0, 5.5))),
            f64(-0.006844032739174986),
        ),
        Sighting(
            "lost-leading-term",
            "special.bessel_y1",
            Call(f64(5.5)),
            f64(float(mpmath.bessely(1, 5.5))),
            f64(-0.023758610827091027),
        ),
        Sighting(
            "subnormal-product",
            "special.bessel_j1",
            Call(f32(2.0**-140)),
            f32(float(mpmath.besselj(1, 2.0**-140))),
            f32(0.0),
        ),
        Sighting(
            "reciprocal-overflows",
            "special.bessel_y1",
            Call(f32(2.0**-128)),
            f32(float(mpmath.bessely(1, 2.0**-128))),
            f32(-inf),
        ),
        Sighting(
            "exp-overflows",
            "i0",
            Call(f32(89), cotangents=(f32(1),)),
            f32(float(mpmath.besseli(1, 89))),
            f32(inf),
        ),
        Sighting(
            "difference-cancels",
            "special.i0e",
            Call(f32(8388607.5), cotangents=(f32(1),)),
            f32(float(diff(scaled, 8388607.5))),
            f32(0.0),
        ),
        Sighting(
            "half-precision-steps",
            "special.i0e",
            Call(f16(1.1943359375), cotangents=(f16(1.3759765625),)),
            f16(float(1.3759765625 * diff(scaled, 1.1943359375))),
            f16(-0.2822265625),
        ),
    ]
