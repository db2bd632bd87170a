"""Each op that does arithmetic, once more: in mpmath, sharing nothing with NumPy's kernels or the references.

A definition takes the op's parameters, and raises ArithmeticError where it has nothing to say. Each module
here may hold these tables:

ELEMENTWISE        a tensor is one number, rounded to the dtype that the op computes in
WHOLE              a tensor is an array of numbers. Several outputs are a tuple, with None for one left out
SEQUENCES          the element's position comes first
CUT_ALONG_AN_AXIS  lists the complex functions where a zero's sign, which mpmath lacks, chooses the branch
UNPROMOTED         lists the elementwise ops whose operands are not rounded to a common dtype
"""

import importlib
import pkgutil
from typing import Any

from opwire_diffcheck.arbiter.numbers import Definition

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]


def _gathered(table: str) -> dict[str, Any]:
    return {op: it for module in _MODULES for op, it in getattr(module, table, {}).items()}


ELEMENTWISE: dict[str, Definition] = _gathered("ELEMENTWISE")
WHOLE: dict[str, Definition] = _gathered("WHOLE")
SEQUENCES: dict[str, Definition] = _gathered("SEQUENCES")
CUT_ALONG_AN_AXIS = {op for module in _MODULES for op in getattr(module, "CUT_ALONG_AN_AXIS", ())}
UNPROMOTED = {op for module in _MODULES for op in getattr(module, "UNPROMOTED", ())}
