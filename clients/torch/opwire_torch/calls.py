"""Sends an ATen overload to the server, and waits only if its results' layouts cannot be foreseen."""

from collections.abc import Sequence
from typing import Any

import torch

from opwire.wire.messages import MAX_KINDS, Layout
from opwire_torch import connection, foresight, generators, torch_private, uploads
from opwire_torch.connection import Connection
from opwire_torch.storages import (
    Allocation,
    allocation_of,
    is_ours,
    new_tensor,
    size_of,
    the_device,
    view_of,
    wire_dtype,
)

# Where a new tensor goes is the server's choice.
_PLACEMENT = frozenset({"layout", "device", "pin_memory", "non_blocking"})
_NUMBERS = (bool, int, float, complex)
# Beside the elementwise ops, CUDA takes a CPU tensor of no dimensions in these.
_TAKE_CPU_SCALARS = (
    "fill_",
    "masked_fill",
    "index_fill",
    "index_put_",
    "where",
    "_foreach_mul_",
    "floor_divide",
)
_NEVER_SEEN = object()


class Overload:
    """A kernel for the device. `op` is torch's overload, or the schema of one of our own."""

    def __init__(self, name: str, op: torch_private.OpOverload | str) -> None:
        self.name, self.op = name, op
        schema = torch_private.schema_of(op)
        self._names = [it.name for it in schema.arguments]
        self._written = [it.name for it in schema.arguments if it.alias_info and it.alias_info.is_write]
        self._returns_its_target = bool(schema.returns) and schema.returns[0].alias_info is not None
        self._returns_list = [str(it.type) for it in schema.returns] == ["List[Tensor]"]
        # A number in these changes no shape, and may change at each step, as a learning rate does.
        operands = (
            it.name for it in schema.arguments if "number" in str(it.type) or "Tensor" in str(it.type)
        )
        self._operands = frozenset(() if name.startswith("arange") else operands)
        self._takes_cpu_scalars = name.startswith(_TAKE_CPU_SCALARS) or foresight.is_elementwise(name, op)

    def __call__(self, *positional: Any, **args: Any) -> Any:
        args.update(zip(self._names, positional, strict=False))
        call = _Call(self, connection.current())
        wire = call.encode(args)
        server = call.server
        if server.default_dtype is not (default_dtype := torch.get_default_dtype()):
            server.executor.set_default_dtype(wire_dtype(default_dtype))
            server.default_dtype = default_dtype
        kind = (self, default_dtype, *call.kind)
        layouts: Any = server.foreseen.get(kind, _NEVER_SEEN)
        if layouts is _NEVER_SEEN:
            if len(server.foreseen) >= MAX_KINDS:
                server.foreseen.clear()
            layouts = server.foreseen[kind] = foresight.foresee(self.name, self.op, args, server)
        if layouts is None:
            results = server.executor.ask_aten(self.name, wire, call.adopt)
        else:
            results = call.adopt(server.executor.put_aten(self.name, wire, layouts), layouts)
        if self._returns_its_target:
            return args[self._written[0]]
        if self._returns_list:
            return results
        return results[0] if len(results) == 1 else tuple(results) or None

    def may_be_on_cpu(self, name: str, tensor: torch.Tensor) -> bool:
        is_allowed = name == "indices" and self.name.startswith("index")
        is_allowed |= self._takes_cpu_scalars and tensor.ndim == 0
        return is_allowed and tensor.is_cpu and name not in self._written

    def is_operand(self, name: str) -> bool:
        return name in self._operands


class _Call:
    """One call's arguments on their way to the wire."""

    __slots__ = ("_borrowed", "_overload", "kind", "server")

    def __init__(self, overload: Overload, server: Connection) -> None:
        self._overload = overload
        self.server = server
        # All about the arguments that the results' layouts can depend on.
        self.kind: list[Any] = []
        # Copies of CPU operands, which must outlast the call.
        self._borrowed: list[torch.Tensor] = []

    def encode(self, args: dict[str, Any]) -> dict[str, Any]:
        wire = {}
        for name, value in args.items():
            if name in _PLACEMENT:
                check_placement(name, value)
            else:
                self.kind.append(name)
                wire[name] = self._encode(name, value)
        return wire

    def _encode(self, name: str, value: Any) -> Any:
        kind = type(value)
        if kind in _NUMBERS:
            self.kind.append(kind if self._overload.is_operand(name) else (kind, value))
            return value
        if kind is list:
            if value and type(value[0]) is int and not self._overload.is_operand(name):
                self.kind.append(tuple(value))
                return value
            return [self._encode(name, item) for item in value]
        if value is None or kind is str:
            self.kind.append((value,))
            return value
        if isinstance(value, torch.Tensor):
            return self._encode_tensor(name, value)
        if kind is torch.dtype or kind is torch.memory_format:
            self.kind.append(value)
            return wire_dtype(value) if kind is torch.dtype else str(value).removeprefix("torch.")
        return generators.handle_of(value, self.server)

    def _encode_tensor(self, name: str, tensor: torch.Tensor) -> Any:
        allocation = allocation_of(tensor)
        if allocation is None:
            if not self._overload.may_be_on_cpu(name, tensor):
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two devices, "
                    f"{the_device()} and {tensor.device}! (in {name} of aten::{self._overload.name})"
                )
            # A GPU takes such a scalar at a higher precision than one of its own, so it stays on the host.
            self._borrowed.append(copy := uploads.upload(tensor, self.server, to_host=tensor.ndim == 0))
            return self._encode_tensor(name, copy)
        if allocation.connection is not self.server:
            raise RuntimeError(
                f"{name} of aten::{self._overload.name} belongs to an earlier opwire_torch.connect(); "
                "copy it across with .cpu().to(device)"
            )
        view = view_of(tensor, allocation.handle)
        self.kind.append((view.dtype, view.shape, view.strides, view.bits))
        return view

    def adopt(self, first: int, layouts: Sequence[Any]) -> list[Any]:
        return [
            new_tensor(Allocation(self.server, handle, size_of(layout)), layout)
            if type(layout) is Layout
            else layout
            for handle, layout in enumerate(layouts, first)
        ]


def check_placement(name: str, value: Any) -> None:
    if name == "device" and value is not None and not is_ours(value):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found {the_device()} and {value}"
        )
    if name == "layout" and value not in (None, torch.strided):
        raise NotImplementedError(f"the opwire device has only strided tensors, not {value}")
    if name == "pin_memory" and value:
        raise RuntimeError("Only dense CPU tensors can be pinned")
