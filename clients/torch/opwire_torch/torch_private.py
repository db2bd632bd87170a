"""All that the device needs of torch's private API, which may change in any release."""

import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

NAME = "opwire"
KEY, AUTOGRAD_KEY, AUTOCAST_KEY = "PrivateUse1", "AutogradPrivateUse1", "AutocastPrivateUse1"
TESTED_VERSIONS = ("2.13",)

Library = Any
OpOverload = Any
Schema = Any


def require_tested_version() -> None:
    version = ".".join(torch.__version__.split(".")[:2])
    if version not in TESTED_VERSIONS and os.environ.get("OPWIRE_UNTESTED_TORCH") != "1":
        tested = ", ".join(TESTED_VERSIONS)
        raise RuntimeError(
            f"opwire_torch rests on private parts of torch. It has been tested with torch {tested}, and "
            f"this is {torch.__version__}; install a tested one, or set OPWIRE_UNTESTED_TORCH=1 to try anyway"
        )


def claim_device(module: ModuleType) -> None:
    """Torch has one slot for a device of another maker."""
    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

    if (holder := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise RuntimeError(f"torch has room for one outside device, and {holder!r} has taken it")
    _setup_privateuseone_for_python_backend(NAME, module)


def hollow_storage(address: int, device: torch.device, size: int) -> torch.UntypedStorage:
    """It has no memory. The address only tells it from others."""
    return torch._C._construct_storage_from_data_pointer(address, device, size)  # type: ignore[return-value]


def hollow_tensor(dtype: torch.dtype) -> torch.Tensor:
    return torch._C._acc.create_empty_tensor((), dtype)


def cpu_kernel(op: OpOverload) -> Callable[..., Any]:
    """For an op that touches no element, and so works on any device's tensors."""
    call, keys = (
        torch.library.get_kernel(op, "CPU").call_boxed,
        torch._C.DispatchKeySet(torch._C.DispatchKey.CPU),
    )
    return lambda *args, **options: call(keys, *args, **options)


def aten_library() -> Library:
    """Its kernels last as long as it does."""
    return torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def aten_names() -> list[str]:
    names = torch._C._dispatch_get_all_op_names()
    return [name.removeprefix("aten::") for name in names if name.startswith("aten::")]


def aten_op(name: str) -> OpOverload:
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def has_kernel(name: str, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key)


def schema_of(op: OpOverload | str) -> Schema:
    return torch._C.parse_schema(op) if isinstance(op, str) else op._schema


def negated(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)
