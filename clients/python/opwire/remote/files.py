"""`save` and `load`, as safetensors: any tool can read the tensors, and loading runs no code.

What safetensors cannot say (nesting, plain values, complex128, `requires_grad`) goes in its metadata.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from opwire.ops.types import DeviceLike
from opwire.remote.session import default_session
from opwire.remote.tensor import Tensor
from opwire.wire import dtypes
from opwire.wire.arrays import Array

File = str | os.PathLike[str] | IO[bytes]

_FORMAT_VERSION = 1
_METADATA_KEY = "opwire"
_DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def save(obj: Any, f: File) -> None:
    """Write a tensor, or dicts and lists of tensors and plain values. A failure leaves an old file whole."""
    import safetensors.numpy

    arrays: dict[str, NDArray[Any]] = {}
    layout = _pack(obj, (), arrays)
    metadata = {_METADATA_KEY: json.dumps({"version": _FORMAT_VERSION, "layout": layout})}
    content = safetensors.numpy.save(arrays, metadata)
    if not isinstance(f, str | os.PathLike):
        f.write(content)
        return
    path = Path(f).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {f}: the folder {path.parent} does not exist")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".opwire-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        draft.replace(path)


def _pack(value: Any, path: tuple[Any, ...], arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    name = ".".join(map(str, path)) if path else "tensor"
    if isinstance(value, Tensor):
        while name in arrays or name == "__metadata__":
            name += "_"
        values, paired = value.numpy(force=True), value.dtype is dtypes.complex128
        arrays[name] = np.stack((values.real, values.imag), axis=-1) if paired else values
        return {"tensor": name, "paired": paired, "requires_grad": value.requires_grad}
    if isinstance(value, dict) and all(type(key) in (str, int) for key in value):
        return {"dict": [(key, _pack(item, (*path, key), arrays)) for key, item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_pack(item, (*path, place), arrays) for place, item in enumerate(value)]}
    if value is None or isinstance(value, bool | int | float | str):
        return {"value": value}
    raise TypeError(
        f"cannot save the {type(value).__name__} at {name!r}: only tensors, numbers, strings, None, "
        "lists, tuples and dicts with string or integer keys can be saved"
    )


def load(f: File, map_location: DeviceLike | None = None, *, weights_only: bool | None = None) -> Any:
    """What `save` wrote, in the default session. Any other safetensors file gives a dict of its tensors."""
    import safetensors

    content = Path(f).read_bytes() if isinstance(f, str | os.PathLike) else f.read()
    try:
        entries = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        is_pickle = content.startswith((b"PK\x03\x04", b"\x80"))
        advice = (
            "it looks like a pickle or a torch.save file, which can run code. Convert it where torch is "
            "installed: safetensors.torch.save_file(torch.load(path), 'out.safetensors')"
        )
        raise ValueError(f"{f} is not a safetensors file: {advice if is_pickle else error}") from None

    def tensor(name: str, paired: bool = False) -> Tensor:
        entry = entries[name]
        if entry["dtype"] not in _DTYPES:
            raise TypeError(f"tensor {name!r} in {f} has the dtype {entry['dtype']}, which opwire lacks")
        dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
        array = (
            Array(dtypes.complex128, shape[:-1], entry["data"])
            if paired
            else Array(dtype, shape, entry["data"])
        )
        made = default_session()._executor.upload(array)
        return made if map_location is None else made.to(map_location)

    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    ours = (header.get("__metadata__") or {}).get(_METADATA_KEY)
    if ours is None:
        return {name: tensor(name) for name in sorted(entries)}
    saved = json.loads(ours)
    if saved["version"] > _FORMAT_VERSION:
        raise ValueError(
            f"{f} has format version {saved['version']}, from a newer opwire; upgrade to read it"
        )
    return _unpack(saved["layout"], tensor)


def _unpack(layout: dict[str, Any], tensor: Any) -> Any:
    if "tensor" in layout:
        made = tensor(layout["tensor"], layout["paired"])
        return made.requires_grad_() if layout["requires_grad"] else made
    if "dict" in layout:
        return {key: _unpack(item, tensor) for key, item in layout["dict"]}
    if "list" in layout:
        return [_unpack(item, tensor) for item in layout["list"]]
    if "tuple" in layout:
        return tuple(_unpack(item, tensor) for item in layout["tuple"])
    return layout["value"]
