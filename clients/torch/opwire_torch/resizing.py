"""Changes a storage's size in place, so that all the tensors over it go on sharing it."""

import torch

from opwire_torch import torch_private
from opwire_torch.storages import set_layout, the_device


def zeroed_storage(size: int) -> torch.UntypedStorage:
    return torch.zeros(size, dtype=torch.uint8, device=the_device()).untyped_storage()


def resize(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    resized, kept = zeroed_storage(size), min(size, storage.nbytes())
    _first_bytes(resized, kept).copy_(_first_bytes(storage, kept))
    vars(storage)["allocation"].take_over(vars(resized)["allocation"])
    torch_private.take_extent(storage, resized)
    return storage


def _first_bytes(storage: torch.UntypedStorage, count: int) -> torch.Tensor:
    tensor = torch_private.hollow_tensor(torch.uint8)
    set_layout(tensor, storage, 0, (count,), (1,))
    return tensor
