import math

from opwire_diffcheck.checks import Call
from sightings import Sighting, i32

SIGHTINGS = [Sighting("lowest-integer", "gcd", Call(i32(-(2**31)), i32(6)), i32(math.gcd(2**31, 6)), i32(-2))]
