import numpy as np

from opwire_diffcheck.checks import Call
from sightings import Sighting

# Its last pivot needs only its phase turned. Left as it is, Q is the identity and R the matrix.
WIDE, PHASES = np.eye(50, 150, dtype=complex), np.array([1] * 49 + [1j])
TURNED = PHASES[:, None] * WIDE

SIGHTINGS = [
    Sighting(
        "last-pivot-complex", "linalg.qr", Call(TURNED), (np.diag(PHASES), WIDE), (WIDE[:, :50], TURNED)
    ),
]
