"""Kernels that move values between this machine and the server."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from opwire_torch import connection
from opwire_torch.calls import Overload, check_placement
from opwire_torch.storages import allocation_of, is_ours, view_of, wire_dtype
from opwire_torch.uploads import upload

_aten = torch.ops.aten
_copy_on_server = Overload("copy_", _aten.copy_.default)
_convert_on_server = Overload("_to_copy", _aten._to_copy.default)


def _download(tensor: torch.Tensor) -> torch.Tensor:
    """Its values in row-major order, in memory that torch does not own."""
    allocation = allocation_of(tensor)
    assert allocation is not None
    _, _, data = allocation.connection.executor.read_view(view_of(tensor, allocation.handle))
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    values = np.frombuffer(data if isinstance(data, memoryview) else bytearray(data), np.uint8)
    return torch.from_numpy(values).view(tensor.dtype).view(tensor.shape)


def _item(tensor: torch.Tensor) -> Any:
    if not tensor.numel():
        raise RuntimeError("a Tensor with 0 elements cannot be converted to Scalar")
    return _download(tensor.as_strided((), ())).item()


def _copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        source = torch.tensor(source, dtype=target.dtype, device="cpu")
    into = allocation_of(target)
    if into is None:
        return target.copy_(_download(source))
    if allocation_of(source) is None:
        source = upload(source.cpu(), into.connection)
        if _fills_its_storage_as(target, source) and (uploaded := allocation_of(source)):
            into.take_over(uploaded)
            return target
    _copy_on_server(target, source)
    return target


def _fills_its_storage_as(target: torch.Tensor, dense: torch.Tensor) -> bool:
    is_alike = (target.dtype, target.shape, target.stride()) == (dense.dtype, dense.shape, dense.stride())
    is_lazy = target.is_conj() or target.is_neg()
    allocation = allocation_of(target)
    is_whole = allocation is not None and allocation.size == target.nbytes
    return is_alike and is_whole and not is_lazy


def _to_copy(source: torch.Tensor, device: torch.device | None = None, **options: Any) -> torch.Tensor:
    dtype, memory_format = options.get("dtype") or source.dtype, options.get("memory_format")
    memory_format = memory_format or torch.preserve_format
    if device is not None and not is_ours(device):
        copy = torch.empty_like(source, dtype=dtype, device="meta", memory_format=memory_format)
        return torch.empty_like(copy, device=device).copy_(_download(source))
    for name, value in options.items():
        check_placement(name, value)
    wire_dtype(dtype)
    if allocation_of(source) is None:
        source = upload(source.cpu(), connection.current())
        if dtype is source.dtype and memory_format is torch.preserve_format:
            return source
    converted: torch.Tensor = _convert_on_server(source, dtype=dtype, memory_format=memory_format)
    return converted


KERNELS: dict[str, Callable[..., Any]] = {"copy_": _copy, "_to_copy": _to_copy, "_local_scalar_dense": _item}
