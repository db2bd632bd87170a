"""Whether tensors hold the same values."""

from opwire_service.control import WorkerConfig
from opwire_service.worker import limits, sizes
from opwire_service.worker.guards import Arguments


def _every_pair(args: Arguments, config: WorkerConfig) -> None:
    limits.check_elements(sizes.broadcast(args), "input, broadcast against other,", config)


SIZES = {"allclose": sizes.Rule(lambda _: 1)}
COSTS = {"allclose": _every_pair}
