import numpy as np

from opwire_diffcheck.checks import Call
from opwire_diffcheck.targets.protocol import Raised
from sightings import Sighting, f32, i64

NO_VIEW = Raised("RuntimeError: view size is not compatible with input tensor's size and stride")
ONES, SQUARE = np.ones((2, 2), np.float32), f32([1, 2], [3, 4])
NO_ROWS = np.ones((0, 4), np.float32)

SIGHTINGS = [
    Sighting("view-of-strided", "kron", Call(ONES, SQUARE.T), np.tile(SQUARE.T, (2, 2)), NO_VIEW),
    Sighting("view-of-strided", "take_along_dim", Call(SQUARE.T, i64(1)), f32(3), NO_VIEW),
    Sighting(
        "view-of-strided",
        "kron",
        Call(ONES, ONES.T, cotangents=(np.ones((4, 4), np.float32),)),
        (4 * ONES, 4 * ONES),
        NO_VIEW,
    ),
    Sighting("empty-batch", "fft.fft", Call(NO_ROWS), NO_ROWS.astype(np.complex64), Raised("MKL FFT error")),
    # Of diag(a, b) it is a / b + b / a, whose slopes at (1, 2) are -3/2 and 3/4.
    Sighting(
        "overwritten-inverse",
        "linalg.cond",
        Call(f32([1, 0], [0, 2]), p="fro", cotangents=(np.ones((), np.float32),)),
        f32([-1.5, 0], [0, 0.75]),
        Raised("RuntimeError: one of the variables has been modified by an inplace operation"),
    ),
]
