"""Activations."""

from opwire.ops._op import op
from opwire.ops.types import DType, Tensor


@op(example={"dim": 1}, aliases=["special.softmax", "nn.functional.softmax"], elementwise=False)
def softmax(input: Tensor, dim: int, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`."""


@op("nn.functional.relu", aliases=["relu"], in_place=True)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Each element, or 0 where it is negative."""
