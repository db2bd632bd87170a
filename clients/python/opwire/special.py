"""As `torch.special`."""

import typing as _typing

from opwire.remote.missing import missing as _missing

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing("torch.special", name, __all__)


# Written by scripts/generate_bindings.py from here on.
from opwire.ops.activation import (
    softmax,
)
from opwire.ops.exponential import (
    log1p, erf, sigmoid as expit, exp2, expm1, logit, xlogy, sinc,
)
from opwire.ops.reduction import (
    logsumexp,
)
from opwire.ops.rounding import (
    round,
)


__all__ = [
    "erf", "exp2", "expit", "expm1", "log1p", "logit", "logsumexp", "round", "sinc", "softmax", "xlogy",
]
