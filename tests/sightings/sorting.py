from math import nan

from opwire_diffcheck.checks import Call
from sightings import Sighting, f32, i64

SIGHTINGS = [Sighting("nan-in-sequence", "bucketize", Call(f32(3), f32(1, 2, nan)), i64(2), i64(3))]
