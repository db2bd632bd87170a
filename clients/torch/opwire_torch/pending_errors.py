"""A callback that torch's C++ may call where no exception can pass, even while one is being raised.

A failure in such a callback aborts the process. One written in Python fails if an exception is pending, and
also if it is the first Python code to run after Ctrl-C. So this one is a chain of C iterators, which runs no
bytecode, and it sets a pending exception aside.
"""

import ctypes
import functools
import operator
import struct
import threading
from collections.abc import Callable
from typing import Any

# Of an exception's type, value and traceback.
_ADDRESSES = struct.Struct("3P")
_TAKES_THREE = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)
_restore = _TAKES_THREE(("PyErr_Restore", ctypes.pythonapi))
_set_aside = threading.local()


def constant_callback(answer: Any) -> Callable[[], Any]:
    class Answers(dict[tuple[int, ...], Any]):
        def __missing__(self, addresses: tuple[int, ...]) -> Any:
            _set_aside.addresses = addresses
            return answer

    slots = ctypes.create_string_buffer(_ADDRESSES.size)
    places = [ctypes.byref(slots, offset) for offset in range(0, _ADDRESSES.size, _ADDRESSES.size // 3)]
    # With no argument types, since checking them would trip over the pending exception.
    fetch = functools.partial(ctypes.PYFUNCTYPE(None)(("PyErr_Fetch", ctypes.pythonapi)), *places)
    read = functools.partial(_ADDRESSES.unpack, slots)
    fetched = map(operator.itemgetter(1), zip(iter(fetch, ...), iter(read, ...), strict=False))
    return map(Answers({(0, 0, 0): answer}).__getitem__, fetched).__next__


def raise_if_any() -> None:
    """Raises what a callback has set aside on this thread."""
    if addresses := vars(_set_aside).pop("addresses", None):
        _restore(*addresses)
