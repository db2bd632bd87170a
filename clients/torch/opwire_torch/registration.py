"""Makes the device known to torch, once for the process."""

import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from opwire.ops._aten import overloads, refusal
from opwire.remote import callers
from opwire_torch import autocast, backend, copies, cures, layers, outs, shapes, torch_private
from opwire_torch.calls import Overload
from opwire_torch.layers import fast_paths, group_norm
from opwire_torch.torch_private import KEY


@functools.cache
def register() -> torch_private.Library:
    """The cache keeps the library, and with it the kernels."""
    torch_private.claim_device(backend)
    callers.look_through(os.path.dirname(__file__), os.path.dirname(torch.__file__))
    library = torch_private.aten_library()
    names = torch_private.aten_names()
    kernels: dict[str, Callable[..., Any]] = {
        name: Overload(name, torch_private.aten_op(name)) for name in names if name in overloads()
    }
    put = kernels["index_put_"]
    kernels["_index_put_impl_"] = lambda *args: put(*args[:4])  # less `unsafe`
    kernels |= copies.KERNELS | shapes.KERNELS | fast_paths.KERNELS | group_norm.KERNELS
    for name in names:
        # Torch composes the others of these.
        if name in kernels or name in outs.COMPOSED or torch_private.has_kernel(name, "CPU"):
            library.impl(name, kernels.get(name) or _unlisted(name, kernels), KEY)
    for module in (cures, layers, autocast):
        module.register(library)
    return library


def _unlisted(name: str, kernels: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise refusal(name)

    find = functools.cache(lambda: outs.kernel_for(name, kernels) or refuse)
    return lambda *args, **options: find()(*args, **options)
