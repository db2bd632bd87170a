"""As `torch.nn.functional`."""

import typing as _typing

from opwire.remote.missing import missing as _missing

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing("torch.nn.functional", name, __all__)


# Written by scripts/generate_bindings.py from here on.
from opwire.ops._op import in_place as _in_place
from opwire.ops.activation import (
    softmax, log_softmax, softmin, glu, relu, elu, celu, selu, gelu, silu, mish, softplus, logsigmoid,
    softsign, tanhshrink,
)
from opwire.ops.exponential import (
    sigmoid,
)
from opwire.ops.piecewise import (
    relu6, hardtanh, hardsigmoid, hardswish, leaky_relu, prelu, hardshrink, softshrink, threshold,
)
from opwire.ops.random import (
    dropout,
)
from opwire.ops.trigonometric import (
    tanh,
)

relu_ = _in_place(relu)
elu_ = _in_place(elu)
celu_ = _in_place(celu)
selu_ = _in_place(selu)
hardtanh_ = _in_place(hardtanh)
leaky_relu_ = _in_place(leaky_relu)
threshold_ = _in_place(threshold)

__all__ = [
    "celu", "celu_", "dropout", "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish",
    "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid", "mish", "prelu",
    "relu", "relu6", "relu_", "selu", "selu_", "sigmoid", "silu", "softmax", "softmin", "softplus",
    "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]
