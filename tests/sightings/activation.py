from math import inf, nan

import mpmath
from mpmath import diff

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, c64, f16, f32, f64, u8


def sigmoid(x):
    return 1 / (1 + mpmath.exp(-x))


def gelu_by_tanh(x):
    return x * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + 0.044715 * x**3))) / 2


with mpmath.workprec(200):
    SIGHTINGS = [
        Sighting(
            "half-precision-steps",
            "nn.functional.softmin",
            Call(bf16([0], [43 / 32]), 0),
            bf16([float(sigmoid(43 / 32))], [float(sigmoid(-43 / 32))]),
            bf16([0.79296875], [0.2080078125]),
        ),
        Sighting(
            "half-precision-steps",
            "log_softmax",
            Call(f16(0, -10), 0),
            f16(*map(float, [-mpmath.log1p(mpmath.exp(-10)), -10 - mpmath.log1p(mpmath.exp(-10))])),
            f16(0.0, -10.0),
        ),
        Sighting("nan-at-infinity", "nn.functional.gelu", Call(f32(inf, 0)), f32(inf, 0), f32(nan, 0)),
        Sighting("product-overflows", "nn.functional.gelu", Call(f32(2e38, 0)), f32(2e38, 0), f32(inf, 0)),
        Sighting(
            "absolute-accuracy",
            "nn.functional.gelu",
            Call(f32(-2.9307589530944824, 0)),
            f32(float(-2.9307589530944824 * mpmath.ncdf(-2.9307589530944824)), 0),
            f32(-0.0049556913, 0),
        ),
        Sighting(
            "subnormal-flushed",
            "nn.functional.gelu",
            Call(bf16(2.0**-126, 0)),
            bf16(2.0**-127, 0),
            bf16(0, 0),
        ),
        Sighting(
            "exp-overflows",
            "nn.functional.glu",
            Call(f32(2.0**100, -90)),
            f32(float(2**100 * sigmoid(-90))),
            f32(0.0),
        ),
        Sighting(
            "exp-overflows", "nn.functional.silu", Call(f32(-89)), f32(float(-89 * sigmoid(-89))), f32(-0.0)
        ),
        Sighting(
            "exp-overflows",
            "nn.functional.softplus",
            Call(f32(100), threshold=1000),
            f32(float(mpmath.log1p(mpmath.exp(100)))),
            f32(inf),
        ),
        Sighting("integer-wraps", "nn.functional.softsign", Call(u8(255)), f32(255 / 256), f32(inf)),
        Sighting(
            "modulus-overflows",
            "nn.functional.softsign",
            Call(c64(3e38 + 3e38j)),
            c64((1 + 1j) / 2**0.5),
            c64(0j),
        ),
        Sighting(
            "saturated-output",
            "nn.functional.softmin",
            Call(f32(-20, 0), 0, cotangents=(f32(1, 0),)),
            f32(*map(float, [-diff(sigmoid, 20), diff(sigmoid, 20)])),
            f32(-0.0, 2.0611537e-09),
        ),
        Sighting(
            "saturated-output",
            "nn.functional.glu",
            Call(f32(1, 20), cotangents=(f32(1),)),
            f32(*map(float, [sigmoid(20), diff(sigmoid, 20)])),
            f32(1.0, 0.0),
        ),
        Sighting(
            "saturated-output",
            "nn.functional.gelu",
            Call(f32(-6), approximate="tanh", cotangents=(f32(1),)),
            f32(float(diff(gelu_by_tanh, -6))),
            f32(0.0),
        ),
        Sighting(
            "exp-overflows",
            "nn.functional.silu",
            Call(f32(-89), cotangents=(f32(1),)),
            f32(float(diff(lambda x: x * sigmoid(x), -89))),
            f32(-0.0),
        ),
        Sighting(
            "exp-overflows",
            "nn.functional.softplus",
            Call(f32(100), threshold=1000, cotangents=(f32(1),)),
            f32(float(sigmoid(100))),
            f32(nan),
        ),
        Sighting(
            "square-overflows",
            "nn.functional.gelu",
            Call(f32(2.0**70), approximate="tanh", cotangents=(f32(1),)),
            f32(1),
            f32(nan),
        ),
        Sighting(
            "single-precision-constant",
            "nn.functional.celu",
            Call(f64(-1), alpha=0.3, cotangents=(f64(1),)),
            f64(float(mpmath.exp(-1 / mpmath.mpf(0.3)))),
            f64(0.0356739966548857),
        ),
        Sighting(
            "difference-cancels",
            "nn.functional.softsign",
            Call(f32(2.0**30), cotangents=(f32(1),)),
            f32(float(diff(lambda x: x / (1 + x), 2**30))),
            f32(0.0),
        ),
        Sighting(
            "difference-cancels",
            "nn.functional.tanhshrink",
            Call(f32(2.0**-14), cotangents=(f32(1),)),
            f32(float(mpmath.tanh(2.0**-14) ** 2)),
            f32(0.0),
        ),
        Sighting(
            "absolute-accuracy",
            "nn.functional.gelu",
            Call(f32(*[-0.08642578125] * 32), cotangents=(f32(*[1] * 32),)),
            f32(*[float(diff(lambda x: x * mpmath.ncdf(x), -0.08642578125))] * 32),
            f32(*[0.43121337890625] * 32),
        ),
    ]
