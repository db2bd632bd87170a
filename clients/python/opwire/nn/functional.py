"""As `torch.nn.functional`."""

from typing import TYPE_CHECKING

from opwire.ops.exponential import sigmoid
from opwire.ops.nn import softmax
from opwire.ops.trigonometric import tanh
from opwire.remote.missing import missing
from opwire.remote.tensor import Tensor

__all__ = ["relu", "sigmoid", "softmax", "tanh"]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Each element, or 0 where it is negative."""
    return Tensor.relu_(input) if inplace else Tensor.relu(input)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise missing("torch.nn.functional", name, __all__)
