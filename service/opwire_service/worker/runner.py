"""Runs one op on wire arguments, and holds what a session keeps between ops."""

from typing import Any

import torch

from opwire.ops._op import Op
from opwire.ops._params import Accepts
from opwire.wire.arrays import Array
from opwire.wire.dtypes import DType
from opwire.wire.errors import UnknownHandleError
from opwire.wire.messages import Failure
from opwire.wire.values import Handle
from opwire_service.control import WorkerConfig
from opwire_service.worker import environment
from opwire_service.worker.guards import GUARDS, refuse_unsafe_out, tensors_in
from opwire_service.worker.kernels import kernel_for
from opwire_service.worker.tensors import TORCH_DTYPES, to_tensor

_MEMORY_FORMATS = {
    "preserve_format": torch.preserve_format,
    "contiguous_format": torch.contiguous_format,
    "channels_last": torch.channels_last,
    "channels_last_3d": torch.channels_last_3d,
}


class NeverMadeError(Exception):
    """A handle stands for the result of a command that failed."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Runner:
    def __init__(self, config: WorkerConfig) -> None:
        self.config = config
        self.device = torch.device(config.device)
        self.held: dict[int | str, Any] = {}

    def lookup(self, key: int | str) -> Any:
        found = self.held.get(key)
        if found is None:
            raise UnknownHandleError(f"this session holds no tensor named {key!r}")
        if type(found) is Failure:
            raise NeverMadeError(found)
        return found

    def place(self, device: str | None) -> torch.device:
        return self.device if device is None else environment.place(device, self.config)

    def resolve(self, value: Any) -> Any:
        """A wire value as torch takes it."""
        kind = type(value)
        if kind is Handle:
            return self.lookup(value.key)
        if kind is list:
            return [self.resolve(item) for item in value]
        if kind is DType:
            return TORCH_DTYPES[value]
        if kind is Array:
            return to_tensor(value, self.device)
        return value

    def resolve_all(self, args: dict[str, Any]) -> dict[str, Any]:
        """Null stands for an argument left out."""
        return {name: self.resolve(value) for name, value in args.items() if value is not None}

    def run(self, op: Op, given: dict[str, Any]) -> Any:
        """Takes resolved arguments. Gives a tensor, or a tuple of them."""
        args = op.bind((), given)
        self._prepare(op, args)
        if op.name in GUARDS:
            GUARDS[op.name](args)
        result = self._into_out(op, args) if "out" in args else _apply(op, args)
        if not isinstance(result, torch.Tensor | tuple):
            raise TypeError(
                f"the kernel of {op.name} gave a {type(result).__name__}, not a tensor or a tuple"
            )
        return result

    def _prepare(self, op: Op, args: dict[str, Any]) -> None:
        device = op.params.get("device")
        if device is not None and Accepts.DEVICE in device.accepts:
            if "device" in args:
                args["device"] = self.place(args["device"])
            elif _first_tensor(args) is None:
                args["device"] = self.device
        if "memory_format" in args:
            if args["memory_format"] not in _MEMORY_FORMATS:
                raise TypeError(f"memory_format must be one of {', '.join(_MEMORY_FORMATS)}")
            args["memory_format"] = _MEMORY_FORMATS[args["memory_format"]]
        if "seed" in args and "generator" in op.params:
            if "generator" in args:
                raise ValueError("give seed or generator, not both")
            first = _first_tensor(args)
            where = args.get("device", self.device if first is None else first.device)
            args["generator"] = torch.Generator(where).manual_seed(args.pop("seed"))

    def _into_out(self, op: Op, args: dict[str, Any]) -> Any:
        def fresh_result() -> Any:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                return _apply(op, {name: value for name, value in args.items() if name != "out"})

        refuse_unsafe_out(op, args, fresh_result)
        before = [(out, out.data) for out in tensors_in(args["out"])]
        try:
            return _apply(op, args)
        except Exception:
            # Torch resizes first: the new shape may lie over freed memory, or over none at all.
            for out, earlier in before:
                if (out.shape, out.stride()) != (earlier.shape, earlier.stride()):
                    out.data = earlier
            raise


def _first_tensor(args: dict[str, Any]) -> torch.Tensor | None:
    return next(tensors_in(list(args.values())), None)


def _apply(op: Op, args: dict[str, Any]) -> Any:
    options = dict(args)
    return kernel_for(op)(*[options.pop(name) for name in op.required], **options)
