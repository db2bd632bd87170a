"""As `torch.linalg`."""

import typing as _typing

from opwire.remote.missing import missing as _missing
from opwire.wire.errors import LinAlgError

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing("torch.linalg", name, __all__)


# Written by scripts/generate_bindings.py from here on.
from opwire.ops.contraction import (
    multi_dot,
)
from opwire.ops.linalg import (
    matmul, vecdot, linalg_cross as cross, vander,
)


__all__ = [
    "LinAlgError", "cross", "matmul", "multi_dot", "vander", "vecdot",
]
