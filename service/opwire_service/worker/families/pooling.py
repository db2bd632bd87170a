"""Averages over windows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opwire.wire.errors import RefusedError
from opwire_service.worker import sizes
from opwire_service.worker.guards import Arguments
from opwire_service.worker.windows import Slide, looping, per_axis, sized, slides

Count = Callable[[Arguments], int]


def pool_slides(rank: int, args: Arguments) -> list[Slide]:
    return slides(args, rank, args["kernel_size"], args["kernel_size"])


def pooled(rank: int, args: Arguments) -> int:
    counts = (it.count(args.get("ceil_mode", False)) for it in pool_slides(rank, args))
    return math.prod((*args["input"].shape[:-rank], *counts))


def pooling_steps(rank: int, args: Arguments) -> int:
    return pooled(rank, args) * math.prod(min(it.taps, it.length) for it in pool_slides(rank, args))


def adapted(rank: int, args: Arguments) -> int:
    return sizes.count([*args["input"].shape[:-rank], *per_axis(args["output_size"], rank)])


def adapting_steps(rank: int, args: Arguments) -> int:
    """Along an axis, the windows hold each element once, and at most one more for each window."""
    shape = args["input"].shape
    pairs = zip(shape[-rank:], per_axis(args["output_size"], rank), strict=True)
    return sizes.count([*shape[:-rank], *(length + count for length, count in pairs)])


def pools(kind: str, steps: Callable[[int, Arguments], int]) -> dict[str, tuple[Count, Count]]:
    """For each op, its elements and its steps."""
    forms = [(f"{kind}_pool{n}d", n, pooled, steps) for n in (1, 2, 3)]
    forms += [(f"adaptive_{kind}_pool{n}d", n, adapted, adapting_steps) for n in (1, 2)]
    return {f"nn.functional.{name}": (partial(size, n), partial(work, n)) for name, n, size, work in forms}


def _avg_pool3d(
    input: torch.Tensor, kernel_size: Any, out: torch.Tensor | None = None, **options: Any
) -> Any:
    """Torch fills an `out` as if it were contiguous, and so writes to the wrong places or beyond its end."""
    pool: Callable[..., torch.Tensor] = partial(torch.nn.functional.avg_pool3d, input, kernel_size, **options)
    if out is None:
        return pool()
    result = pool(out=out.new_empty(0))
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _refuse_overflowing_quotient(rank: int, args: Arguments) -> None:
    input = args["input"]
    if args.get("divisor_override") != -1 or input.dtype != torch.int64:
        return
    options = {name: it for name, it in args.items() if name != "out"} | {"divisor_override": 1}
    if (getattr(torch.nn.functional, f"avg_pool{rank}d")(**options) == torch.iinfo(torch.int64).min).any():
        raise RefusedError(
            "a window of input sums to the lowest int64, which overflows when divisor_override is -1"
        )


_POOLS = pools("avg", pooling_steps)
KERNELS = {"nn.functional.avg_pool3d": _avg_pool3d}
SIZES = {op: sized(*counts) for op, counts in _POOLS.items()}
COSTS = {op: looping(steps, "the pooling") for op, (_, steps) in _POOLS.items()}
GUARDS = {f"nn.functional.avg_pool{n}d": partial(_refuse_overflowing_quotient, n) for n in (2, 3)}
