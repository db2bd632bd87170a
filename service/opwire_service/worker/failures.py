"""How an error in a worker is told to its caller."""

import torch

from opwire.wire.errors import LimitError, LinAlgError, portable_name
from opwire_service.control import WorkerConfig

_FAILED_ALLOCATION = ("DefaultCPUAllocator: can't allocate memory", "DefaultCPUAllocator: not enough memory")


def is_failed_allocation(error: BaseException) -> bool:
    if not isinstance(error, RuntimeError):
        return isinstance(error, MemoryError)
    return str(error) == "std::bad_alloc" or any(sign in str(error) for sign in _FAILED_ALLOCATION)


def describe(error: BaseException, config: WorkerConfig) -> tuple[str, str]:
    """The error's portable name and its message. Memory that ran out is a limit, and is named as one."""
    if is_failed_allocation(error):
        return LimitError.__name__, (
            f"the worker ran out of memory, and max_session_bytes is {config.limits.max_session_bytes}; "
            "free some tensors, or work in smaller pieces"
        )
    if isinstance(error, torch.OutOfMemoryError):
        return LimitError.__name__, (
            f"{str(error).partition(' If reserved but')[0]} "
            f"(a session may take gpu_memory_share of a GPU, which is {config.limits.gpu_memory_share:g})"
        )
    if isinstance(error, torch.linalg.LinAlgError):  # type: ignore[attr-defined]
        return LinAlgError.__name__, str(error)
    return portable_name(error), str(error)
