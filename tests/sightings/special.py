from math import inf

import mpmath
from mpmath import diff

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f16, f32

with mpmath.workprec(200):
    SIGHTINGS = [
        Sighting("absolute-accuracy", "special.ndtr", Call(f32(-6)), f32(float(mpmath.ncdf(-6))), f32(0.0)),
        Sighting(
            "half-precision-steps",
            "special.entr",
            Call(bf16(2.75)),
            bf16(float(-2.75 * mpmath.log(2.75))),
            bf16(-2.765625),
        ),
        Sighting(
            "difference-cancels",
            "special.erfcx",
            Call(f32(8388607.5), cotangents=(f32(1),)),
            f32(float(diff(lambda x: mpmath.exp(x * x) * mpmath.erfc(x), 8388607.5))),
            f32(0.0),
        ),
        Sighting(
            "product-overflows", "special.erfcx", Call(f32(2.0**127), cotangents=(f32(1),)), f32(0), f32(inf)
        ),
        Sighting(
            "exponent-cancels",
            "special.log_ndtr",
            Call(f32(-20000), cotangents=(f32(1),)),
            f32(float(mpmath.npdf(-20000) / mpmath.ncdf(-20000))),
            f32(3.5450455e06),
        ),
        Sighting(
            "product-overflows",
            "special.xlog1py",
            Call(60000, f16(3), cotangents=(f16(2),)),
            f16(2 * 60000 / 4),
            f16(inf),
        ),
        Sighting(
            "subnormal-product",
            "special.xlog1py",
            Call(2.0**-149, f32(2.0**-20 - 1), cotangents=(f32(1.5),)),
            f32(1.5 * 2.0**-129),
            f32(2.938736e-39),
        ),
    ]
