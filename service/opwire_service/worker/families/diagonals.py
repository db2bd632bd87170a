"""Diagonals and triangles."""

import math

from opwire_service.worker import sizes
from opwire_service.worker.families.scattering import refuse_overlapping_input
from opwire_service.worker.guards import Arguments


def _square(length: int, offset: int) -> int:
    return (length + abs(offset)) ** 2


def _diag(args: Arguments) -> int:
    shape = args["input"].shape
    return _square(shape[0], args.get("diagonal", 0)) if len(shape) == 1 else int(min(shape))


def _embedded(args: Arguments) -> int:
    *batch, length = args["input"].shape
    return int(math.prod(batch)) * _square(length, args.get("offset", 0))


SIZES = {
    "diag": sizes.from_numbers(_diag),
    "diag_embed": sizes.from_numbers(_embedded),
    "diagflat": sizes.from_numbers(lambda args: _square(args["input"].numel(), args.get("offset", 0))),
    **dict.fromkeys(("tril", "triu", "diagonal_scatter"), sizes.LIKE_INPUT),
}
GUARDS = {"diagonal_scatter": refuse_overlapping_input}
