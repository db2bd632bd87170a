"""A Python module as the target. It runs in a child process, so that a crash or a hang costs one case."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from opwire_diffcheck.errors import CheckError
from opwire_diffcheck.packing import pack, unpack
from opwire_diffcheck.targets.protocol import Crashed, Outcome, Raised, Returned, Target, Unsupported

_CALL_SECONDS = 10
_IMPORT_SECONDS = 120
_EXIT_SECONDS = 2


class ModuleTarget(Target):
    runs_torch = False

    def __init__(self, module: str, timeout: float | None = None) -> None:
        self.name = f"python:{module}"
        self._module = module
        self._timeout = timeout or _CALL_SECONDS
        self._child: _Child | None = None

    def environment(self) -> Mapping[str, Any]:
        return self._running().environment

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        try:
            reply = self._running().ask((op, args, kwargs), self._timeout)
        except _ChildLostError as error:
            self._child = None
            return Crashed(str(error))
        match reply:
            case ("returned", outputs):
                return Returned(outputs)
            case ("raised", message):
                return Raised(message)
        return Unsupported()

    def forked(self) -> None:
        self._child = None

    def close(self) -> None:
        if self._child:
            self._child.stop(_EXIT_SECONDS)

    def _running(self) -> "_Child":
        self._child = self._child or _Child(self._module)
        return self._child


class _ChildLostError(Exception):
    pass


class _Child:
    def __init__(self, module: str) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "opwire_diffcheck.targets.module_host", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # closes when this process dies, which ends the child
                stdout=2,  # what the module prints stays out of the report
                start_new_session=True,  # Ctrl-C is for this process to handle
            )
        try:
            status, greeting = self.ask(module, _IMPORT_SECONDS)
        except _ChildLostError as error:
            status, greeting = "raised", str(error)
        if status != "ready":
            self.stop(0)
            raise CheckError(f"cannot import {module!r} from {os.getcwd()}: {greeting}")
        self.environment: Mapping[str, Any] = greeting

    def ask(self, request: Any, timeout: float) -> Any:
        try:
            self._pipe.send_bytes(pack(request))
            if self._pipe.poll(timeout):
                return unpack(self._pipe.recv_bytes())
        except (EOFError, OSError):
            code = self.stop(_EXIT_SECONDS)
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise _ChildLostError(f"the process ended: {how}") from None
        self.stop(0)
        raise _ChildLostError(f"no answer within {timeout:g} s")

    def stop(self, patience: float) -> int:
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with self._process:
            self._process.kill()
        return self._process.returncode
