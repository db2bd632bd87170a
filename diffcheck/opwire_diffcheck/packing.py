"""Arguments and results as msgpack, exact in bits and strides. Unlike a pickle, it runs no code."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import msgspec
import numpy as np
from numpy.typing import NDArray

from opwire_diffcheck.layout import buffer_of, misalignment


def pack(value: Any) -> bytes:
    return msgspec.msgpack.encode(_tagged(value))


def unpack(data: bytes) -> Any:
    return _untagged(msgspec.msgpack.decode(data))


def _tagged(value: Any) -> Any:
    """What msgpack lacks becomes a list that starts with its kind."""
    match value:
        case np.ndarray() | np.generic():
            return ["array", *_flatten(np.asarray(value))]
        case int() if not -(2**63) <= value < 2**63:
            return ["int", str(value)]
        case None | int() | float() | str():
            return value
        case complex():
            return ["complex", value.real, value.imag]
        case np.dtype():
            return ["dtype", value.name]
        case slice():
            return ["slice", value.start, value.stop, value.step]
        case tuple():
            return ["tuple", *map(_tagged, value)]
        case list():
            return ["list", *map(_tagged, value)]
        case Mapping():
            return {key: _tagged(item) for key, item in value.items()}
    if value is ...:
        return ["ellipsis"]
    raise TypeError(f"expected an array, a number or a tuple of them, got {type(value).__name__}")


def _untagged(value: Any) -> Any:
    match value:
        case ["array", dtype, shape, strides, offset, buffer]:
            return np.ndarray(shape, dtype, np.frombuffer(buffer, np.uint8).copy(), offset, strides)
        case ["int", digits]:
            return int(digits)
        case ["complex", real, imag]:
            return complex(real, imag)
        case ["dtype", name]:
            return np.dtype(name)
        case ["slice", start, stop, step]:
            return slice(start, stop, step)
        case ["tuple", *items]:
            return tuple(map(_untagged, items))
        case ["list", *items]:
            return list(map(_untagged, items))
        case ["ellipsis"]:
            return ...
        case dict():
            return {key: _untagged(item) for key, item in value.items()}
    return value


def _flatten(array: NDArray[Any]) -> tuple[str, tuple[int, ...], tuple[int, ...] | None, int, bytes]:
    """The dtype, shape, strides, offset and buffer."""
    if array.dtype.kind in "OSUMm" or array.dtype.name.startswith("void"):
        raise TypeError(f"expected an array of numbers, got one of {array.dtype}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.size <= 1 or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        return array.dtype.name, array.shape, None, 0, array.tobytes()
    offset = misalignment(array) * array.itemsize
    return array.dtype.name, array.shape, array.strides, offset, buffer_of(array).tobytes()
