"""Each known defect: the right value, from mpmath or exact arithmetic, and the one that torch 2.13 gives."""

import ast
from fractions import Fraction
from math import inf, nan
from typing import Any, NamedTuple

import mpmath
import numpy as np
import pytest

from opwire_diffcheck.checks import Call
from opwire_diffcheck.checks.kit.check import Form
from opwire_diffcheck.checks.kit.dtypes import (
    BFLOAT16,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT8,
    round_to,
)
from opwire_diffcheck.engine.conditions import evaluate
from opwire_diffcheck.engine.known import parse_defects, torch_defects
from opwire_diffcheck.errors import CheckError


def tensors(dtype):
    return lambda *values: round_to(np.array(values), dtype)


u8, i64, f16, bf16, f32, f64, c64, c128 = map(
    tensors, [UINT8, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128]
)


class Sighting(NamedTuple):
    cause: str
    op: str
    call: Call
    right: Any
    torch: Any


BIG, SMALL = 2.0**127, 2.0**-140
HUGE = complex(BIG, BIG)
STEPS = np.arange(70_001) / 70_000

with mpmath.workprec(400):
    SIGHTINGS = [
        Sighting("scalar-wraps", "floor_divide", Call(u8(200), 300), u8(200 // 300), u8(4)),
        Sighting(
            "quotient-overflows",
            "fmod",
            Call(f32(BIG), f32(3 / 1024)),
            f32(float(Fraction(BIG) % Fraction(3, 1024))),
            f32(nan),
        ),
        Sighting("zero-of-dividend", "remainder", Call(f32(-8), f32(2)), f32(-8.0 % 2.0), f32(-0.0)),
        Sighting(
            "half-precision-steps",
            "floor_divide",
            Call(bf16(127.5), bf16(-125 / 256)),
            bf16(Fraction(255, 2) // Fraction(-125, 256)),
            bf16(-264),
        ),
        Sighting(
            "half-precision-steps",
            "div",
            Call(bf16(127.5), bf16(-125 / 256), rounding_mode="floor"),
            bf16(Fraction(255, 2) // Fraction(-125, 256)),
            bf16(-264),
        ),
        Sighting(
            "root-shortcut",
            "pow",
            Call(f32(-inf, -0.0), 0.5),
            f32((-inf) ** 0.5, (-0.0) ** 0.5),
            f32(nan, -0.0),
        ),
        Sighting("square-overflows", "pow", Call(f32(2.0**65), -2), f32(float(Fraction(2) ** -130)), f32(0)),
        Sighting(
            "square-underflows",
            "pow",
            Call(f32(5.491506e-20), -2),
            f32(float(Fraction(float(np.float32(5.491506e-20))) ** -2)),
            f32(3.3160188e38),
        ),
        Sighting(
            "half-precision-steps",
            "pow",
            Call(bf16(17 / 16), -2),
            bf16(float(Fraction(17, 16) ** -2)),
            bf16(0.890625),
        ),
        Sighting(
            "scaling-overflows",
            "round",
            Call(f32(BIG), decimals=2),
            f32(float(round(Fraction(BIG), 2))),
            f32(inf),
        ),
        Sighting(
            "zero-base", "pow", Call(c64(0), c64(0)), c64(complex(mpmath.mpc(0) ** 0)), c64(complex(nan, nan))
        ),
        Sighting(
            "alpha-times-infinity",
            "add",
            Call(c64(1j), c64(inf)),
            c64(1j + complex(inf, 0)),
            c64(complex(inf, nan)),
        ),
        Sighting(
            "alpha-times-infinity",
            "rsub",
            Call(c64(inf), 1j),
            c64(1j - complex(inf, 0)),
            c64(complex(-inf, nan)),
        ),
        Sighting("complex-zero-sign", "neg", Call(c64(1)), c64(-complex(1, 0)), c64(complex(-1, 0))),
        Sighting(
            "complex-division-range",
            "div",
            Call(c64(BIG), c64(HUGE)),
            c64(complex(BIG / mpmath.mpc(HUGE))),
            c64(0),
        ),
        Sighting(
            "complex-division-range",
            "reciprocal",
            Call(c64(HUGE)),
            c64(complex(1 / mpmath.mpc(HUGE))),
            c64(0),
        ),
        Sighting(
            "absolute-accuracy", "erf", Call(bf16(2.0**-30)), bf16(float(mpmath.erf(2.0**-30))), bf16(0)
        ),
        Sighting("exp-overflows", "cosh", Call(f32(89)), f32(float(mpmath.cosh(89))), f32(inf)),
        Sighting("exp-overflows", "sigmoid", Call(f32(-90)), f32(float(mpmath.sigmoid(-90))), f32(0)),
        Sighting(
            "subnormal-divisor",
            "log1p",
            Call(c64(SMALL + SMALL * 1j)),
            c64(complex(mpmath.log1p(mpmath.mpc(SMALL, SMALL)))),
            c64(complex(nan, nan)),
        ),
        Sighting(
            "cancels-near-one",
            "acos",
            Call(c128(1 + 1e-40j)),
            c128(complex(mpmath.acos(mpmath.mpc(1, 1e-40)))),
            c128(-1e-20j),
        ),
        Sighting("starts-from-identity", "cumsum", Call(f32(-0.0), 0), f32(-0.0), f32(0.0)),
        Sighting("starts-from-identity", "cumprod", Call(c64(inf), 0), c64(inf), c64(complex(inf, nan))),
        Sighting(
            "half-precision-steps",
            "prod",
            Call(bf16(*[129 / 128] * 500)),
            bf16(float(Fraction(129, 128) ** 500))[0],
            bf16(42)[0],
        ),
        Sighting("half-precision-range", "prod", Call(f16(512, 512, 1 / 512)), f16(512)[0], f16(inf)[0]),
        Sighting(
            "half-precision-steps",
            "index_add",
            Call(bf16(256), 0, i64(0, 0), bf16(1, 1)),
            bf16(258),
            bf16(256),
        ),
        Sighting(
            "half-precision-steps",
            "cross",
            Call(bf16(0, 8.5, 9), bf16(0, 8, 8.5), dim=0),
            bf16(8.5 * 8.5 - 9 * 8, 0, 0),
            bf16(0, 0, 0),
        ),
        Sighting(
            "half-precision-steps",
            "softmax",
            Call(bf16([0], [-43 / 32]), 0),
            bf16([float(mpmath.sigmoid(43 / 32))], [float(mpmath.sigmoid(-43 / 32))]),
            bf16([0.79296875], [0.2080078125]),
        ),
        Sighting(
            "half-precision-count",
            "linspace",
            Call(0.0, 1.0, 70_001, dtype=FLOAT16),
            f16(*STEPS),
            f16(*STEPS.round()),
        ),
        Sighting(
            "reciprocal-first", "div", Call(2.0**-17, f16(2.0**-17)).in_form(Form.OPERATOR), f16(1), f16(inf)
        ),
        Sighting("rounds-twice", "to", Call(f64(1 + 2**-11 + 2**-40), FLOAT16), f16(1 + 2**-10), f16(1)),
        Sighting("nan-in-sequence", "searchsorted", Call(f32(1, 2, nan), f32(3)), i64(2), i64(3)),
    ]

each_sighting = pytest.mark.parametrize("seen", SIGHTINGS, ids=lambda seen: f"{seen.op}-{seen.cause}")


def test_every_entry_has_a_sighting():
    for defect in (defect for defect in torch_defects() if defect.aspect == "values"):
        assert any(seen.cause == defect.cause and seen.op in defect.ops for seen in SIGHTINGS), defect.cause


@each_sighting
def test_the_right_value_passes_and_torchs_is_known(causes, seen):
    assert causes(seen.op, seen.call, seen.right) == set()
    assert causes(seen.op, seen.call, seen.torch, on_torch=True) == {seen.cause}


@each_sighting
def test_another_backend_gets_no_excuse(causes, seen):
    found = causes(seen.op, seen.call, seen.torch)
    assert found
    assert seen.cause not in found


@each_sighting
def test_another_wrong_value_for_the_same_input_is_new(causes, seen):
    other = round_to(np.full(np.shape(seen.torch), -7), seen.torch.dtype)
    assert causes(seen.op, seen.call, other, on_torch=True) - {seen.cause}


def test_a_known_element_does_not_hide_its_neighbour(causes):
    call = Call(f32(89, 1))
    assert causes("cosh", call, f32(inf, inf), on_torch=True) == {"exp-overflows", "infinity"}


def test_a_loss_of_accuracy_excuses_neither_a_lost_infinity_nor_a_zeros_sign(causes):
    assert causes("pow", Call(bf16(inf), 3), bf16(1), on_torch=True) == {"lost-infinity"}
    assert causes("erf", Call(bf16(-0.0)), bf16(0.0), on_torch=True) == {"zero-sign"}


@pytest.mark.parametrize("text", ["x.real", "x[0]", "(lambda: 1)()", "[1]"])
def test_a_condition_is_not_python(text):
    with pytest.raises(ValueError, match="cannot hold"):
        evaluate(ast.parse(text, mode="eval").body, {"x": np.ones(1)})


def test_a_later_format_is_refused():
    with pytest.raises(CheckError, match="format 1, not 2"):
        parse_defects("format = 2")
