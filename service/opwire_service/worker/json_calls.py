"""Reads a stateless call's JSON, and writes a small result's, so that the API process only relays them.

That process is the one that every call shares. The rules are the API's own, and so is every complaint.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import msgspec
import torch

from opwire.ops import catalogue
from opwire.ops._params import Accepts, Param
from opwire.wire import json_codec, json_text
from opwire.wire.arrays import Array
from opwire.wire.dtypes import DTYPES
from opwire.wire.unpacking import Allowance
from opwire_service.api.values import Context, decode_argument
from opwire_service.control import RunJson, WorkerConfig
from opwire_service.worker.admission import always_small
from opwire_service.worker.tensors import TORCH_DTYPES, wire_dtype

_SMALL_BYTES = 1 << 16


@functools.cache
def _parameters(op: str) -> list[tuple[str, Param, bool]]:
    """Each with its name, and whether it reads a list or a tensor object as one operand."""
    lists = {Accepts.TENSOR, Accepts.TENSORS, Accepts.INDEX, Accepts.INTS, Accepts.INT_LISTS}
    return [
        (name, param, param.accepts & lists == {Accepts.TENSOR})
        for name, param in catalogue()[op].params.items()
        if Accepts.GENERATOR not in param.accepts
    ]


class Reader:
    def __init__(self, config: WorkerConfig) -> None:
        self._context = Context(max_rank=config.limits.max_rank)
        # A text this short spells out too few elements to pass a limit on their number or size.
        self._small_bytes = min(_SMALL_BYTES, always_small(config)) if config.device == "cpu" else 0

    def arguments_of(self, request: RunJson) -> dict[str, Any] | None:
        """None unless the body is valid and uses the parameters' own names."""
        text = request.body.buffer if type(request.body) is Array else request.body
        bounds = json_text.Bounds(request.max_nesting, Allowance(request.max_parsed_bytes))
        is_small, args = len(text) <= self._small_bytes, {}
        try:
            document = json_text.loads(text, bounds)
            if type(document) is not dict:
                return None
            for name, param, takes_tensor in _parameters(request.op):
                if name in document:
                    # An error describes `out` as it was given, so that stays an Array: an op may resize it.
                    is_operand = takes_tensor and name != "out"
                    tensor = self._usual_tensor(document[name]) if is_small and is_operand else None
                    args[name] = (
                        decode_argument(param, document[name], self._context) if tensor is None else tensor
                    )
                elif param.required:
                    return None
        except ValueError:
            return None
        return args if len(args) == len(document) else None

    def _usual_tensor(self, value: Any) -> torch.Tensor | None:
        """Straight to torch: the way through a model, an Array and NumPy doubles a small call's time here."""
        shape: Sequence[Any] | None
        match value:
            case {"dtype": str(name), "shape": list(shape), "data": data} if (
                len(value) == 3 and name in DTYPES
            ):
                usual = json_codec.usual_data(data, DTYPES[name])
            case list():
                shape, usual = None, json_codec.usual_data(value, None)
            case _:
                return None
        if usual is None:
            return None
        dtype, nesting, packed = usual
        shape = nesting if shape is None else shape
        if len(shape) > self._context.max_rank or not all(type(size) is int and size > 0 for size in shape):
            return None
        if nesting != tuple(shape) and nesting != (math.prod(shape),):
            return None
        tensor = torch.empty(shape, dtype=TORCH_DTYPES[dtype])
        ctypes.memmove(tensor.data_ptr(), packed, len(packed))
        return tensor


def usual_response(result: Any) -> bytes | None:
    """For one real tensor of finite values, which needs no trip through NumPy."""
    if type(result) is not torch.Tensor or result.is_complex():
        return None
    tensor = {"dtype": wire_dtype(result).name, "shape": tuple(result.shape), "data": result.tolist()}
    text = msgspec.json.encode({"result": tensor})
    # It is what msgspec makes of NaN and the infinities.
    return None if b"null" in text else text
