"""What is asked of an overload's arguments before its kernel runs."""

from collections.abc import Callable

from opwire_service.control import WorkerConfig
from opwire_service.worker.aten.overloads import Overload
from opwire_service.worker.guards import Arguments


def checks_for(overload: Overload, config: WorkerConfig) -> list[Callable[[Arguments], None]]:
    return []
