"""Arrays of any bit pattern and layout, and what it means for two to be the same."""

import math

import ml_dtypes  # teaches NumPy the name bfloat16
import numpy as np
from hypothesis import strategies as st


def _special_values(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, limits.max - 1, 0], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = ml_dtypes.finfo(dtype)
    reals = [0.0, -0.0, math.inf, -math.inf, math.nan, float(limits.max), float(limits.smallest_subnormal)]
    return np.array([complex(a, b) for a in reals for b in reals] if dtype.kind == "c" else reals, dtype)


@st.composite
def arrays(draw, dtype):
    dtype = np.dtype(dtype)
    shape = draw(st.lists(st.integers(0, 4), max_size=3))
    element = st.sampled_from([value.tobytes() for value in _special_values(dtype)])
    if dtype.kind != "b":
        element |= st.binary(min_size=dtype.itemsize, max_size=dtype.itemsize)
    size = math.prod(shape)
    array = np.frombuffer(b"".join(draw(st.lists(element, min_size=size, max_size=size))), dtype).reshape(
        shape
    )
    steps = (slice(None, None, draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)
    array = array[(*steps, ...)].transpose(draw(st.permutations(range(len(shape)))))
    return np.broadcast_to(array, (2, *array.shape)) if draw(st.integers(0, 5)) == 0 else array


def assert_same_values(actual, expected):
    """Bit for bit, except that all NaNs are equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = (array.reshape(-1).copy() for array in (actual, expected))
    if expected.dtype.kind == "c":
        actual, expected = (array.view(array.real.dtype) for array in (actual, expected))
    with np.errstate(invalid="ignore"):
        numbers = expected == expected
        assert np.array_equal(actual == actual, numbers), (actual, expected)
    assert actual[numbers].tobytes() == expected[numbers].tobytes(), (actual, expected)
