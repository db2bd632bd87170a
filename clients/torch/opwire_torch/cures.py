"""Mends what torch does for CUDA but not for a device of another maker."""

import torch

from opwire_torch import torch_private


def _shares_a_kind(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Whether `tensor.data = other` may be. Without it, `Module.to` makes new parameters, and unties them."""
    devices = ("cpu", "cuda", torch_private.NAME)
    return all(it.device.type in devices and it.layout is torch.strided for it in (tensor, other))


def register(library: torch_private.Library) -> None:
    for key in (torch_private.KEY, torch_private.AUTOGRAD_KEY):
        library.impl("_has_compatible_shallow_copy_type", _shares_a_kind, key)
