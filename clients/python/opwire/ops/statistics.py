"""How values spread, and how they vary together."""

from typing import Any

from opwire.ops._op import op
from opwire.ops.types import Ints, Real, Tensor

_OBSERVATIONS = {"input": [[1.0, 2.0, 4.0], [3.0, 1.0, 0.0]]}


def _without_dim(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    return {"input": args[0], "unbiased": args[1]} if len(args) == 2 and type(args[1]) is bool else None


@op(example={"dim": 1}, rearrange=_without_dim)
def var(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Real | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The variance: the squared distances from the mean, summed, over their count less `correction`.

    `correction` is 1 unless given. `unbiased=False`, or `var(x, False)`, is the older way to make it 0.
    """


@op(example={"dim": 1}, rearrange=_without_dim)
def std(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Real | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`, with the same options."""


@op(example={"dim": 1}, rearrange=_without_dim)
def var_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Real | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`, as a pair."""


@op(example={"dim": 1}, rearrange=_without_dim)
def std_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Real | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`, as a pair."""


@op(example=_OBSERVATIONS)
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance of each pair of rows. A column is one observation.

    `fweights` says how many times each was seen, and `aweights` how much each is to be trusted.
    """


@op(example=_OBSERVATIONS)
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation of each pair of rows."""


@op()
def dist(input: Tensor, other: Tensor, p: Real = 2) -> Tensor:
    """The `p`-norm of `input - other`, over all elements. With `p=0`, how many of them differ."""
