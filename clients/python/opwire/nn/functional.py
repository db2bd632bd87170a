"""As `torch.nn.functional`."""

import typing as _typing

from opwire.remote.missing import missing as _missing

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing("torch.nn.functional", name, __all__)


# Written by scripts/generate_bindings.py from here on.
from opwire.ops._op import in_place as _in_place
from opwire.ops.activation import (
    softmax, relu,
)
from opwire.ops.exponential import (
    sigmoid,
)
from opwire.ops.random import (
    dropout,
)
from opwire.ops.trigonometric import (
    tanh,
)

relu_ = _in_place(relu)

__all__ = [
    "dropout", "relu", "relu_", "sigmoid", "softmax", "tanh",
]
