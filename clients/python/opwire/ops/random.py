"""Random tensors. `seed=n` gives what torch gives after `torch.manual_seed(n)`, and affects no other call."""

from typing import Any, overload

from opwire.ops._op import op
from opwire.ops.types import DeviceLike, DType, Generator, Ints, Real, Tensor


@op(example={"size": [2, 3], "seed": 0})
def rand(
    size: Ints,
    *more: int,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Uniform on [0, 1)."""


@op(example={"size": [2, 3], "seed": 0})
def randn(
    size: Ints,
    *more: int,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Normal, with mean 0 and variance 1."""


def _without_low(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    if "high" in kwargs or len(args) + ("size" in kwargs) != 2:
        return None
    return dict(zip(("high", "size"), args, strict=False))


@overload
def randint(
    high: int,
    size: Ints,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor: ...
@overload
def randint(
    low: int,
    high: int,
    size: Ints,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor: ...
@op(example={"low": 0, "high": 10, "size": [2, 3], "seed": 0}, rearrange=_without_low)  # type: ignore[misc]
def randint(
    low: int = 0,
    high: int = ...,
    size: Ints = ...,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Integers from `low` up to but not including `high`. `randint(high, size)` starts at 0."""


@op(example={"low": -1.0, "high": 1.0, "size": [2, 3], "seed": 0})
def uniform(
    low: Real,
    high: Real,
    size: Ints,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform on [`low`, `high`): a new tensor, filled by `Tensor.uniform_`."""


@op(example={"mean": 0.0, "std": 2.0, "size": [2, 3], "seed": 0})
def normal(
    mean: Tensor | Real,
    std: Tensor | Real = 1.0,
    size: Ints | None = None,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Normal. Give a tensor for `mean` or `std`, or two numbers and a `size`."""


@op(example={"input": [0.0, 0.5, 0.5, 1.0], "seed": 0})
def bernoulli(
    input: Tensor,
    p: Real | None = None,
    *,
    seed: int | None = None,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """1 with each element's probability and otherwise 0; with `p`, that probability throughout."""
