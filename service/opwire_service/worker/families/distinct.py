"""Values without their repeats."""

from typing import Any

import torch

from opwire_service.control import WorkerConfig
from opwire_service.worker import limits
from opwire_service.worker.guards import Arguments
from opwire_service.worker.kernels import Kernel


def _without_spare_memory(unique: Kernel) -> Kernel:
    """Torch makes room for every element and then shrinks the shape, which leaves the rest unwritten."""

    def trimmed(output: torch.Tensor) -> torch.Tensor:
        return output.clone() if output.untyped_storage().nbytes() > output.nbytes else output

    def kernel(input: torch.Tensor, **options: Any) -> Any:
        found = unique(input, **options)
        return tuple(map(trimmed, found)) if isinstance(found, tuple) else trimmed(found)

    return kernel


def _scratch(args: Arguments, config: WorkerConfig) -> None:
    input = args["input"]
    limits.check_dense_copy(input, "a copy of the input", config)
    if "dim" in args and input.is_cpu and input.numel():
        size = input.shape[args["dim"]] * 8
        limits.check_host_bytes(size, "the positions of the slices", config)


KERNELS = {name: _without_spare_memory(getattr(torch, name)) for name in ("unique", "unique_consecutive")}
COSTS = {"unique": _scratch, "unique_consecutive": _scratch}
