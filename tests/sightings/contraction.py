from opwire_diffcheck.checks import Call
from sightings import Sighting, bf16

STEPPED, OTHER = bf16(17, 0, 16, 0)[::2], bf16(17, -18)
RIGHT, TORCH = bf16(17 * 17 - 16 * 18).reshape(()), bf16(0).reshape(())

SIGHTINGS = [
    Sighting("half-precision-steps", "tensordot", Call(STEPPED, OTHER, dims=1), RIGHT, TORCH),
    Sighting("half-precision-steps", "inner", Call(STEPPED, OTHER), RIGHT, TORCH),
]
