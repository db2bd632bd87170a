"""Medians, quantiles and modes."""

import torch

from opwire_service.worker import bounds, sizes
from opwire_service.worker.guards import Arguments
from opwire_service.worker.sizes import Rule


def _for_each_share(args: Arguments) -> int:
    q = args["q"]
    return sizes.reduced(args) * (q.numel() if isinstance(q, torch.Tensor) else 1)


USUAL_SIZE = Rule(sizes.reduced)
SIZES = {
    "mode": Rule(lambda args: sizes.reduced({"dim": -1} | args)),
    **dict.fromkeys(("quantile", "nanquantile"), Rule(_for_each_share)),
}
# On a GPU, a share out of range becomes an index out of range.
BAD_VALUES: dict[str, bounds.BadValue] = dict.fromkeys(
    ("quantile", "nanquantile"), (lambda args: bounds.improbable(args["q"]), RuntimeError)
)
