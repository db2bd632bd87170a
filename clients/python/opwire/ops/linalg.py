"""Products of vectors and matrices."""

from opwire.ops._op import op
from opwire.ops.types import Tensor


@op(aliases=["linalg.matmul"])
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. A 1-d operand is a vector, and leading dimensions broadcast as a batch."""


@op(example={"input": [1.0, 0.0, 0.0], "other": [0.0, 1.0, 0.0], "dim": 0})
def cross(input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None) -> Tensor:
    """The cross product along `dim`; without it, along the first dimension of size 3."""
