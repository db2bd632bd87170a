"""Exponentials, logarithms and their kin. Integers and bools give the default float dtype."""

from opwire.ops._op import op
from opwire.ops.types import Tensor


@op(in_place=True)
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e raised to each element."""


@op(in_place=True, example={"input": [1.0, 4.0, 0.0, -1.0]})
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm."""


@op(in_place=True, aliases=["special.log1p"])
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(1 + input)`, accurate near zero."""


@op(in_place=True, example={"input": [1.0, 4.0, 0.0, -1.0]})
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root."""


@op(in_place=True, aliases=["special.erf"])
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function."""


@op(in_place=True, aliases=["special.expit", "nn.functional.sigmoid"])
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / (1 + exp(-input))`."""
