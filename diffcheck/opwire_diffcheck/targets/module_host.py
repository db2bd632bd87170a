"""The child process of a `python:` target: imports the module, then answers calls until its pipe closes."""

import importlib
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import numpy as np

from opwire_diffcheck.packing import pack, unpack


def main() -> None:
    pipe = Connection(int(sys.argv[1]))
    _die_with_parent()
    np.seterr(all="ignore")  # the inputs overflow on purpose
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(unpack(pipe.recv_bytes()))
    except Exception as error:
        pipe.send_bytes(_raised(error))
        return
    versions = {module.__name__: str(vars(module).get("__version__", "unknown"))}
    with suppress(EOFError, ConnectionError):
        pipe.send_bytes(pack(("ready", {"versions": versions})))
        while True:
            pipe.send_bytes(_answer(module, *unpack(pipe.recv_bytes())))


def _answer(module: ModuleType, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
    try:
        function: Any = reduce(getattr, op.split("."), module)
    except AttributeError:
        return pack(("unsupported",))
    try:
        result = function(*args, **kwargs)
        if result is None and op == "setitem":  # as with Python's own, which returns nothing
            result = args[0]
        outputs = result if isinstance(result, tuple | list) else [result]
        return pack(("returned", tuple(map(np.asarray, outputs))))
    except NotImplementedError:
        return pack(("unsupported",))
    except Exception as error:
        return _raised(error)


def _raised(error: Exception) -> bytes:
    line = f"{type(error).__name__}: {error}".partition("\n")[0]
    return pack(("raised", line[:1000].encode(errors="replace").decode()))


def _die_with_parent() -> None:
    """Even in a kernel that never returns. The module gets an empty stdin instead."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    main()
