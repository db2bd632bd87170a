from math import inf

import mpmath

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f16, f32, f64, i32, i64

with mpmath.workprec(400):
    SIGHTINGS = [
        Sighting("exponent-wraps", "ldexp", Call(f32(1), i64(2**32)), f32(inf), f32(1)),
        Sighting("power-out-of-range", "ldexp", Call(f32(2.0**-100), f32(200)), f32(2.0**100), f32(inf)),
        Sighting(
            "half-precision-steps",
            "ldexp",
            Call(f16(7196), f16(1029 / 1024)),
            f16(float(7196 * mpmath.power(2, 1029 / 1024))),
            f16(14432),
        ),
        Sighting(
            "narrow-power", "ldexp", Call(f32(1), bf16(0.5)), f32(float(mpmath.sqrt(2))), f32(181 / 128)
        ),
        Sighting("integer-power", "ldexp", Call(f32(3), i32(-1), cotangents=(f32(1),)), f32(0.5), f32(0)),
        Sighting(
            "power-out-of-range",
            "ldexp",
            Call(f32(2.0**127), f32(0), cotangents=(f32(2),)),
            (f32(2), f32(float(2**128 * mpmath.ln2))),
            (f32(2), f32(inf)),
        ),
        Sighting(
            "narrow-power", "frexp", Call(f64(2.0**200), cotangents=(f64(1), None)), f64(2.0**-201), f64(0)
        ),
    ]
