"""Of the families factorisation, least_squares, matrix_functions and norms."""

from math import inf, nan

import mpmath
import numpy as np

from opwire_diffcheck.checks import Call
from sightings import Sighting, f16, f32, f64

BIG, SMALL, LARGEST = 2.0**70, 2.0**-80, 1.5 * 2.0**127
NONE, NO_RANK, ONES = f32()[:0], np.empty(0, np.int64), f32([1, 1], [1, 1])
TWO_SCALES = f32([1, 0], [0, 0.25])
# Of the sum of the first singular pair's inverse: each vector turns by 1 / (1 - 1/4), shared between the two.
TURNING = f32([-1, 4 / 3], [4 / 3, 0])


def exponential(*rows):
    return np.array(mpmath.expm(mpmath.matrix(rows)).tolist(), float)


def one(value):
    return f32(value)[0, ...]


def out_of_range(op, shaped, result=one):
    """Sides of 3 and 4."""
    for cause, scale, given in ("square-overflows", BIG, inf), ("square-underflows", SMALL, 0):
        yield Sighting(cause, op, shaped([3 * scale, 4 * scale]), result(5 * scale), result(given))


with mpmath.workprec(200):
    SIGHTINGS = [
        Sighting(
            "singular-matrix",
            "linalg.det",
            Call(f32([1, 2], [2, 4]), cotangents=(one(1),)),
            f32([4, -2], [-2, 1]),
            0 * ONES,
        ),
        Sighting(
            "unwritten-pivots",
            "linalg.lstsq",
            Call(f32([0, 2], [0, 0]), f32(6, 0)),
            (f32(0, 3), NONE, np.array(1), NONE),
            (f32(0, 0), NONE, np.array(0), NONE),
        ),
        Sighting(
            "residuals-zeroed",
            "linalg.lstsq",
            Call(f32([], []), f32([3], [4]), driver="gels"),
            (NONE[:, None], f32(25), NO_RANK, NONE),
            (NONE[:, None], f32(0), NO_RANK, NONE),
        ),
        Sighting(
            "cut-ignored",
            "linalg.pinv",
            Call(TWO_SCALES, atol=0.5, cotangents=(ONES,)),
            TURNING,
            f32([-1, 1], [1, 0]),
        ),
        Sighting(
            "cut-ignored",
            "linalg.lstsq",
            Call(TWO_SCALES, f32(1, 1), rcond=0.5, driver="gelsd", cotangents=(f32(1, 1), None, None, None)),
            (TURNING, f32(1, 0)),
            (f32([-1, -4], [-4, -16]), f32(1, 4)),
        ),
        Sighting(
            "half-precision-garbage",
            "matrix_exp",
            Call(f16([2, 1], [1, 3])),
            f16(*exponential([2, 1], [1, 3])),
            f16([inf, -inf], [-inf, inf]),
        ),
        Sighting(
            "half-precision-garbage",
            "matrix_exp",
            Call(f16([1]), cotangents=(f16([1]),)),
            f16([float(mpmath.e)]),
            f16([-inf]),
        ),
        Sighting(
            "norm-overflows",
            "matrix_exp",
            Call(f32([0, 0, LARGEST], [0, 0, LARGEST], [0, 0, 0])),
            f32([1, 0, LARGEST], [0, 1, LARGEST], [0, 0, 1]),  # its square is zero
            f32(*np.eye(3)),
        ),
        Sighting(
            "fifth-term-off",
            "matrix_exp",
            Call(f64([3 / 64, 0], [0, 0])),
            exponential([3 / 64, 0], [0, 0]),
            f64([1.0479910018288738, 0], [0, 1]),
        ),
        Sighting(
            "fifth-term-off",
            "matrix_exp",
            Call(f32([9 / 16, 0], [0, 0])),
            f32(*exponential([9 / 16, 0], [0, 0])),
            f32([1.7549968957901, 0], [0, 1]),
        ),
        *out_of_range("linalg.vector_norm", lambda sides: Call(f32(*sides))),
        *out_of_range("linalg.matrix_norm", lambda sides: Call(f32(sides))),
        *out_of_range("cdist", lambda sides: Call(f32(sides), f32([0, 0])), lambda it: f32([it])),
        Sighting("square-overflows", "linalg.cond", Call(f32([BIG, 0], [0, BIG]), p="fro"), one(2), one(inf)),
        Sighting("nan-skipped", "cdist", Call(f32([nan, 1]), f32([0, 0]), p=inf), f32([nan]), f32([1])),
    ]
