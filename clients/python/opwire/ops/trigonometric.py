"""Circular and hyperbolic functions, in radians. Integers and bools give the default float dtype."""

from opwire.ops._op import op
from opwire.ops.types import Tensor


@op(in_place=True)
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine."""


@op(in_place=True)
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine."""


@op(in_place=True)
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent."""


@op(in_place=True, aliases=["arcsin"])
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine."""


@op(in_place=True, aliases=["arccos"])
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine."""


@op(in_place=True, aliases=["arctan"])
def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent."""


@op(in_place=True, aliases=["arctan2"])
def atan2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point (`other`, `input`), from -pi to pi."""


@op(in_place=True)
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine."""


@op(in_place=True)
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine."""


@op(in_place=True, aliases=["nn.functional.tanh"])
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""


@op(in_place=True, aliases=["arcsinh"])
def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine."""


@op(in_place=True, example={"input": [1.0, 2.0, 10.0]}, aliases=["arccosh"])
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""


@op(in_place=True, aliases=["arctanh"])
def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
