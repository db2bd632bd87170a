"""Foresees the layouts of a call's results with torch's meta tensors, so that the call need not wait.

The server holds each result against what was foreseen. Other strides cost it a copy, and another shape or
dtype is an error, so a wrong guess is never a wrong value.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from opwire.wire.messages import Layout
from opwire_torch import torch_private
from opwire_torch.connection import Connection
from opwire_torch.storages import layout_of, size_of

Arguments = dict[str, Any]
Rule = Callable[[Arguments, Connection], Any]

# In place of torch's meta kernel. A rule gives meta tensors, or raises if the server has to be asked.
RULES: dict[str, Rule] = {"native_batch_norm": lambda args, server: _batch_norm(args, server)}
_BY_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
# Their meta kernels raise where values matter: for a mask, or with no `output_size`.
_SOMETIMES_BY_VALUES = ("index.Tensor", "repeat_interleave.Tensor")


def is_elementwise(name: str, op: torch_private.OpOverload | str) -> bool:
    return not isinstance(op, str) and torch.Tag.pointwise in op.tags


def foresee(
    name: str, op: torch_private.OpOverload | str, args: Arguments, server: Connection
) -> list[Layout | None] | None:
    """None if the server has to be asked, which is also how a mistake gets torch's own error at its line."""
    if not isinstance(op, str) and not _BY_VALUES.isdisjoint(op.tags) and name not in _SOMETIMES_BY_VALUES:
        return None
    schema = torch_private.schema_of(op)
    try:
        with warnings.catch_warnings(action="ignore"):  # the server's kernel gives them
            shapes = {key: _as_meta(value) for key, value in args.items()}
            returned = RULES[name](shapes, server) if name in RULES else _by_meta_kernel(op, schema, shapes)
        if type(returned) is not list:
            returned = returned if isinstance(returned, tuple) else (returned,)
            returned = [it for it, told in zip(returned, schema.returns, strict=False) if not told.alias_info]
        wanted = [*args.get("output_mask", ()), *[True] * len(returned)]
        layouts = [
            _layout(it) if is_wanted else None for it, is_wanted in zip(returned, wanted, strict=False)
        ]
    except Exception:
        return None
    return layouts if all(_is_within_limits(it, server) for it in layouts if it) else None


def _by_meta_kernel(op: torch_private.OpOverload, schema: torch_private.Schema, shapes: Arguments) -> Any:
    if any(it.name == "device" for it in schema.arguments):
        shapes["device"] = torch.device("meta")
    positional = [shapes.pop(it.name) for it in schema.arguments if not it.kwarg_only and it.name in shapes]
    return op(*positional, **shapes)


def _as_meta(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        meta = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        meta = meta.conj() if value.is_conj() else meta
        return torch_private.negated(meta) if value.is_neg() else meta
    if type(value) is list:
        return list(map(_as_meta, value))
    return None if isinstance(value, torch.Generator) else value


def _layout(result: torch.Tensor | None) -> Layout | None:
    """Strides that leave gaps or overlap are no layout for a new tensor."""
    if result is None:
        return None
    return layout_of(torch.empty_like(result))


def _is_within_limits(layout: Layout, server: Connection) -> bool:
    limits, size = server.session.info["limits"], size_of(layout) * server.is_cpu
    fits = math.prod(layout.shape) <= limits["max_elements"] and size <= limits["max_session_bytes"]
    return bool(fits and len(layout.shape) <= limits["max_rank"])


def _batch_norm(args: Arguments, server: Connection) -> Any:
    op = torch.ops.aten.native_batch_norm.default
    output, *saved = _by_meta_kernel(op, torch_private.schema_of(op), dict(args))
    return output, *(it.new_empty(0) if server.is_cpu and not args["training"] else it for it in saved)
