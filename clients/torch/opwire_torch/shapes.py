"""Kernels that make or rearrange a tensor without computing. A view sends nothing to the server."""

from collections.abc import Callable
from typing import Any

import torch

from opwire_torch import torch_private
from opwire_torch.calls import Overload
from opwire_torch.storages import allocation_of, new_storage, set_layout, span_of

_aten = torch.ops.aten
_zeros = Overload("zeros", _aten.zeros.default)
_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex")
_OF_STORAGES = ("is_set_to", "set_.source_Storage", "set_.source_Tensor")


def _empty_strided(shape: list[int], strides: list[int], **options: Any) -> torch.Tensor:
    """Zero-filled, since the server shows nobody its unwritten memory."""
    dtype = options.get("dtype")
    torch.empty_strided(shape, strides, dtype=dtype, device="meta")  # for torch's errors
    tensor: torch.Tensor = _zeros([span_of(shape, strides)], **options)
    set_layout(tensor, tensor.untyped_storage(), 0, shape, strides)
    return tensor


def _empty(
    shape: list[int], memory_format: torch.memory_format | None = None, **options: Any
) -> torch.Tensor:
    strides = torch.empty(shape, dtype=torch.uint8, device="meta", memory_format=memory_format).stride()
    return _empty_strided(shape, list(strides), **options)


def grown(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
    """A storage of at least `size` bytes, over the same memory as this one and all that share it."""
    if size <= storage.nbytes():
        return storage
    whole = torch_private.hollow_tensor(torch.uint8)
    allocation = storage.__dict__["allocation"]
    if size > allocation.size:
        set_layout(whole, new_storage(allocation, allocation.size), 0, (allocation.size,), (1,))
        larger = _zeros([size], dtype=torch.uint8)
        larger[: allocation.size].copy_(whole)
        allocation.take_over(allocation_of(larger))
    return new_storage(allocation, size)


def _set(
    tensor: torch.Tensor, storage: Any, offset: int, shape: list[int], strides: list[int] | None = None
) -> torch.Tensor:
    storage = storage.untyped()
    if storage.device != tensor.device:
        raise RuntimeError(
            f'Attempted to set the storage of a tensor on device "{tensor.device}" to a storage on different '
            f'device "{storage.device}"'
        )
    meta = (
        torch.empty_strided(shape, strides, device="meta") if strides else torch.empty(shape, device="meta")
    )
    span = span_of(meta.shape, meta.stride())
    storage = grown(storage, (offset + span) * tensor.element_size() if span else 0)
    set_layout(tensor, storage, offset, shape, meta.stride())
    return tensor


def _resize(
    tensor: torch.Tensor, shape: list[int], memory_format: torch.memory_format | None = None
) -> torch.Tensor:
    if memory_format is None and list(tensor.shape) == shape:
        return tensor
    strides = torch.empty(shape, device="meta", memory_format=memory_format).stride()
    return _set(tensor, tensor.untyped_storage(), int(tensor.storage_offset()), shape, list(strides))


def _set_to_nothing(tensor: torch.Tensor) -> torch.Tensor:
    set_layout(tensor, _zeros([0], dtype=tensor.dtype).untyped_storage(), 0, (0,), (1,))
    return tensor


KERNELS: dict[str, Callable[..., Any]] = {
    **{name: torch_private.cpu_kernel(torch_private.aten_op(name)) for name in (*_VIEWS, *_OF_STORAGES)},
    "empty.memory_format": _empty,
    "empty_strided": _empty_strided,
    "_efficientzerotensor": _empty,
    "resize_": _resize,
    "set_": _set_to_nothing,
    "set_.source_Storage_storage_offset": _set,
}
