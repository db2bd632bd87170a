"""Gradients from finite differences: their error estimate holds, and is small on a smooth function."""

import numpy as np
import pytest

from opwire_diffcheck.checks import Call, check, summed
from opwire_diffcheck.checks.kit.differences import differences, multilinear

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_smooth_function_is_right_to_many_digits(scale):
    matrix, g = scale * (RNG.standard_normal((3, 3)) + 4 * np.eye(3)), RNG.standard_normal((3, 3))
    (found,) = differences(np.linalg.inv, Call(matrix), [g])
    inverse = np.linalg.inv(matrix)
    assert (np.abs(found.value + inverse.T @ g @ inverse.T) <= found.uncertainty).all()
    assert found.uncertainty.max() < 1e-9 * found.size.max()


def test_a_complex_gradient_is_the_conjugate_derivative():
    z, g = np.array([1 + 2j, -0.5j]), np.array([1 - 1j, 2 + 0j])
    (found,) = differences(lambda z: z**2, Call(z), [g])
    np.testing.assert_allclose(found.value, g * np.conj(2 * z), rtol=1e-11)


@pytest.mark.parametrize("distance", [0, 1e-9, 1e-4, -5e-4])
def test_near_a_kink_the_true_slope_is_within_the_uncertainty(distance):
    (found,) = differences(lambda x: np.abs(x - 1), Call(np.array([1.0 + distance])), [np.ones(1)])
    for slope in [np.sign(distance)] if distance else [-1, 1]:
        assert abs(found.value[0] - slope) <= found.uncertainty[0]


def test_an_affine_op_gets_its_transpose_however_large_its_offset():
    @check()
    def shifted(input, bias):
        return summed(lambda x, b: 3 * x + b, input, bias, dtype=input.dtype)

    reference = multilinear(shifted, lambda input, bias: 3 * input + bias).gradient.reference
    by_input, by_bias = reference(np.ones(2), np.array([1e20]), cotangents=[np.array([1.0, -2.0])])
    assert (by_input.value.tolist(), by_bias.value.tolist()) == ([3, -6], [-1])
