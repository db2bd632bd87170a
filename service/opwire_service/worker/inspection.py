"""What a client may ask about a tensor or a session, short of its values."""

import os
import resource
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from opwire.wire.messages import Inspect, Memory


def inspect(tensor: torch.Tensor, command: Inspect) -> str | int | None:
    if command.what == "storage_offset":
        return int(tensor.storage_offset())
    if command.what == "is_leaf":
        return tensor.is_leaf
    if command.what == "grad_fn":
        return None if tensor.grad_fn is None else type(tensor.grad_fn).__name__
    # Torch's own text, so that only what is shown crosses the wire.
    set_options: Any = torch.set_printoptions
    set_options(**{"profile": "default", **command.print_options})
    return repr(tensor)


def measure_memory(held: Iterable[Any]) -> Memory:
    tensors, state = [], list[torch.Tensor]()
    for value in held:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
        elif isinstance(value, torch.optim.Optimizer):
            state += _state_of(value)
    storages = {id(storage): storage for storage in (t.untyped_storage() for t in tensors + state)}
    return Memory(len(tensors), sum(storage.nbytes() for storage in storages.values()), _resident_bytes())


def _state_of(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    for entries in optimizer.state.values():
        yield from (entry for entry in entries.values() if isinstance(entry, torch.Tensor))


def _resident_bytes() -> int:
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # the peak, in bytes on macOS
