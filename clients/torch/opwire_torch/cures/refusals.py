"""Clear errors, where torch would read the device's made-up addresses or list its own backends."""

import functools
from typing import Any, NoReturn

from opwire.ops._aten import refusal
from opwire_torch import torch_private


def _refuse_op(name: str, /, *_: Any, **__: Any) -> NoReturn:
    raise refusal(name)


def _refuse_kind(kind: str, /, *_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        f"the opwire device has no {kind} tensors; keep them on the CPU, or use plain ones"
    )


def register(library: torch_private.Library) -> None:
    for name in torch_private.aten_names():
        if name.startswith(torch_private.READ_MEMORY_UNASKED):
            library.impl(name, functools.partial(_refuse_op, name), torch_private.KEY)
    for key, kind in torch_private.KEYS_OF_OTHER_KINDS.items():
        torch_private.fall_back(key, functools.partial(_refuse_kind, kind))
