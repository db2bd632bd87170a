"""Values without their repeats."""

from opwire_service.control import WorkerConfig
from opwire_service.worker import limits
from opwire_service.worker.guards import Arguments


def _scratch(args: Arguments, config: WorkerConfig) -> None:
    input = args["input"]
    limits.check_dense_copy(input, "a copy of the input", config)
    if "dim" in args and input.is_cpu and input.numel():
        size = input.shape[args["dim"]] * 8
        limits.check_host_bytes(size, "the positions of the slices", config)


COSTS = {"unique": _scratch, "unique_consecutive": _scratch}
