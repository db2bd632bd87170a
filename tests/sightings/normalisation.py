import math
from math import nan

import numpy as np

from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16, f32


def standardised(half):
    """Of two values that lie `half` on either side of their mean."""
    return np.array([-half, half]) / math.sqrt(half**2 + 1e-5)


NEIGHBOURS = bf16([[256, 258]])
CHANNELS_LAST = f32([[[4096, 4097]], [[4096, 4097]]]).transpose(0, 3, 1, 2)
NOTHING = np.zeros((2, 1, 0), np.float32)
ROWS = np.tile(bf16(-1, 1), (600, 1))

SIGHTINGS = [
    Sighting(
        "square-overflows",
        "nn.functional.layer_norm",
        Call(f32(-(2.0**64), 2.0**64), (2,)),
        f32(-1, 1),
        f32(0, 0),
    ),
    Sighting(
        "half-precision-steps",
        "nn.functional.batch_norm",
        Call(NEIGHBOURS, training=True),
        bf16([standardised(1)]),
        bf16([[0, 2]]),
    ),
    Sighting(
        "half-precision-steps",
        "nn.functional.instance_norm",
        Call(NEIGHBOURS),
        bf16([standardised(1)]),
        bf16([[0, 2]]),
    ),
    Sighting(
        "variance-cancels",
        "nn.functional.group_norm",
        Call(CHANNELS_LAST, 1),
        np.repeat(f32(*standardised(0.5)), 2).reshape(CHANNELS_LAST.shape),
        np.repeat(f32(-158.125, 158.10275), 2).reshape(CHANNELS_LAST.shape),
    ),
    Sighting(
        "half-precision-steps",
        "nn.functional.layer_norm",
        Call(ROWS, (2,), bias=bf16(0, 0), cotangents=(np.ones_like(ROWS),)),
        (np.zeros_like(ROWS), bf16(600, 600)),
        (np.zeros_like(ROWS), bf16(256, 256)),
    ),
    Sighting(
        "statistics-of-nothing",
        "nn.functional.group_norm",
        Call(NOTHING, 1, weight=f32(1), cotangents=(NOTHING,)),
        (NOTHING, f32(0)),
        (NOTHING, f32(nan)),
    ),
]
