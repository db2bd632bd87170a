"""Lets `tensor.data = other` cross devices. Without it, `Module.to` makes new parameters, and unties them."""

import torch

from opwire_torch import torch_private


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    return is_dense and tensor.device.type in ("cpu", "cuda", "mps", "xpu", torch_private.NAME)


def register(library: torch_private.Library) -> None:
    for key in (torch_private.KEY, torch_private.AUTOGRAD_KEY):
        library.impl(torch_private.MAY_SET_DATA, lambda *both: all(map(_is_plain, both)), key)
