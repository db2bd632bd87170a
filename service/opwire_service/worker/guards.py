"""Refuses the inputs on which torch would crash or silently go wrong."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from opwire.ops._op import Op
from opwire.wire.errors import RefusedError
from opwire_service.worker import families

Arguments = dict[str, Any]

# Like the elementwise ops, these read an element before they write to its place: `out` may be an input.
_SAFE_OVER_AN_INPUT = {"where", "cumsum", "cumprod"}
# These do so with `input`, but not with their factors.
_SAFE_OVER_THEIR_ADDEND = {"addmm", "addmv", "addr", "addbmm", "baddbmm"}
_OVERLAP_SEARCH_BUDGET = 100_000


def guard_for(op: Op) -> Callable[[Arguments], None] | None:
    guard: Callable[[Arguments], None] | None = families.line_for(op, "GUARDS")
    return guard


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, dict):
        yield from tensors_in(list(value.values()))


def refuse_unsafe_out(op: Op, args: Arguments, fresh_result: Callable[[], Any]) -> None:
    """Torch checks few ops for this, and only dense layouts: `matmul(x, x, out=x)` is silently wrong."""
    outs = list(tensors_in(args["out"]))
    for position, out in enumerate(outs):
        others = [(name, t) for name, value in args.items() if name != "out" for t in tensors_in(value)]
        others += [("another out", other) for other in outs[:position]]
        sharing = [(name, other) for name, other in others if _share_storage(out, other)]
        if not sharing:
            continue
        results = list(tensors_in(fresh_result()))
        resized = position >= len(results) or results[position].shape != out.shape
        elementwise = op.elementwise or op.name in _SAFE_OVER_AN_INPUT
        for name, other in sharing:
            is_safe = elementwise or (name == "input" and op.name in _SAFE_OVER_THEIR_ADDEND)
            if resized or (_overlap(out, other) and not (is_safe and _same_elements(out, other))):
                raise RefusedError(
                    f"out shares memory with {name}, which {op.name} would overwrite before it has read it; "
                    "leave out `out`, or give it memory of its own"
                )


def refuse_moving_lowest(args: Arguments, dtype: torch.dtype, in_place: bool) -> None:
    """A kernel that reads its own writes may divide the lowest integer by a -1 that no guard has seen."""
    target = args["input"] if in_place else args.get("out")
    if not isinstance(target, torch.Tensor):
        return
    operands, lowest = list(tensors_in([args["input"], args["other"]])), torch.iinfo(dtype).min
    sharing = [it for it in operands if share_elements(target, it)]
    if (
        sharing
        and (overlaps_itself(target) or not all(_same_elements(target, it) for it in sharing))
        and any((it.to(dtype) == lowest).any() for it in operands)
    ):
        raise RefusedError(
            f"the result would overwrite operands that are yet to be read, and with {lowest} among them "
            "that may crash torch; give the result memory of its own"
        )


def overlaps_itself(tensor: torch.Tensor) -> bool:
    """Whether two elements lie in one place."""
    steps = sorted((stride, size) for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    reach, is_nested = 0, True
    for stride, size in steps:
        is_nested &= size == 1 or stride > reach
        reach += stride * (size - 1)
    if is_nested or tensor.numel() > reach + 1:
        return not is_nested
    # Dimensions that interleave may still miss each other.
    reached = torch.zeros(reach + 1, dtype=torch.bool, device="cpu")
    reached.as_strided(tensor.shape, tensor.stride()).fill_(True)
    return int(reached.count_nonzero()) < tensor.numel()


def share_elements(a: torch.Tensor, b: torch.Tensor) -> bool:
    return _share_storage(a, b) and _overlap(a, b)


def _share_storage(a: torch.Tensor, b: torch.Tensor) -> bool:
    """An empty storage counts too: when `out` grows it, the other tensor sees memory that nobody wrote."""
    return a.untyped_storage() is b.untyped_storage()


def _same_elements(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (a.data_ptr(), a.dtype, a.shape) == (b.data_ptr(), b.dtype, b.shape) and all(
        size == 1 or mine == theirs
        for size, mine, theirs in zip(a.shape, a.stride(), b.stride(), strict=True)
    )


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    if not a.numel() or not b.numel():
        return False
    anchor = np.empty(1, np.uint8)

    def addresses(tensor: torch.Tensor) -> NDArray[Any]:
        """An array with the tensor's layout, for NumPy to reason about. It is never read."""
        size = tensor.element_size()
        start = np.lib.stride_tricks.as_strided(anchor, (2, size), (int(tensor.storage_offset()) * size, 1))[
            1
        ]
        strides = [stride * size for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(start.view(f"V{size}"), tensor.shape, strides)

    try:
        return np.shares_memory(addresses(a), addresses(b), max_work=_OVERLAP_SEARCH_BUDGET)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
