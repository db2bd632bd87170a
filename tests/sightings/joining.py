from opwire_diffcheck.checks import Call
from sightings import Sighting, f32

SIGHTINGS = [
    Sighting(
        "empty-row-skipped",
        "block_diag",
        Call([f32(), f32(5)], cotangents=(f32([1], [2]),)),
        (f32(), f32(2)),
        (f32(), f32(1)),
    ),
]
