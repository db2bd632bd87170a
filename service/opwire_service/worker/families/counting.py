"""Counts in bins."""

import torch

from opwire_service.worker import bounds, sizes
from opwire_service.worker.guards import Arguments


def _labels(args: Arguments) -> int:
    """Torch reads the largest label too, so a GPU has to be waited for in any case."""
    input, least = args["input"], args.get("minlength", 0)
    is_wide = input.dtype in (torch.int32, torch.int64) and input.numel()
    return int(max(least, bounds.range_of(input)[1] + 1 if is_wide else 1))


def _bins(args: Arguments) -> int:
    bins = args.get("bins", 100)
    return int(bins.numel() if isinstance(bins, torch.Tensor) else bins)


USUAL_SIZE = sizes.from_numbers(_bins)
SIZES = {"bincount": sizes.from_numbers(_labels)}
