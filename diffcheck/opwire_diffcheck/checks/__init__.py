"""For each op: a NumPy reference, its inputs and its error bound, in a file for each family.

Nothing here imports torch or opwire: a reference that shares code with what it checks proves nothing.
The names below are all that a package needs to add a check of its own.
"""

from opwire_diffcheck.checks.kit import dtypes
from opwire_diffcheck.checks.kit.bounds import elementary, exact, summed
from opwire_diffcheck.checks.kit.check import Call, Check, check
from opwire_diffcheck.checks.kit.derivative import Slope, derivative, kink
from opwire_diffcheck.checks.kit.draw import Draw
from opwire_diffcheck.checks.kit.expected import Expected, Property
from opwire_diffcheck.checks.kit.gradient import gradient, within
from opwire_diffcheck.checks.kit.inputs import binary, unary
from opwire_diffcheck.checks.kit.routing import moving
from opwire_diffcheck.checks.kit.steps import Computed

__all__ = [
    "Call",
    "Check",
    "Computed",
    "Draw",
    "Expected",
    "Property",
    "Slope",
    "binary",
    "check",
    "derivative",
    "dtypes",
    "elementary",
    "exact",
    "gradient",
    "kink",
    "moving",
    "summed",
    "unary",
    "within",
]
