"""As `torch.fft`."""

import typing as _typing

from opwire.remote.missing import missing as _missing

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing("torch.fft", name, __all__)


# Written by scripts/generate_bindings.py from here on.


__all__ = [

]
