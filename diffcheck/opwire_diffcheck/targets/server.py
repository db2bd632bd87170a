"""An opwire server as the target, reached through the Python client."""

import select
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

import opwire
from opwire_diffcheck.errors import CheckError
from opwire_diffcheck.layout import buffer_of, misalignment, strided
from opwire_diffcheck.targets.protocol import Crashed, Outcome, Raised, Returned, Unsupported

_CALL_SECONDS = 60
_START_SECONDS = 120
_EXIT_SECONDS = 10
_GREETING = "opwire is serving on "


class ServerTarget:
    runs_torch = True

    def __init__(self, url: str, timeout: float | None = None) -> None:
        self._url = url
        self._timeout = timeout or _CALL_SECONDS
        self._session: opwire.Session | None = None
        self.environment: Mapping[str, Any] = self._connected().info
        parts = urlsplit(url)  # the store must not keep a password or a token
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def call(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Outcome:
        session = self._connected()
        if op not in session.ops:
            return Unsupported()
        try:
            uploaded: dict[int, opwire.Tensor] = {}
            result = session.call(op, *_remote(args, session, uploaded), **_remote(kwargs, session, uploaded))
            return Returned(tuple(map(_local, result if isinstance(result, tuple | list) else [result])))
        except (opwire.SessionLostError, opwire.ConnectError) as error:
            self._disconnect()
            return Crashed(str(error))
        except NotImplementedError:
            return Unsupported()
        except (RuntimeError, IndexError, TypeError, ValueError, ArithmeticError) as error:
            return Raised(f"{type(error).__name__}: {error}".partition("\n")[0])

    def close(self) -> None:
        self._disconnect()

    def _connected(self) -> opwire.Session:
        if self._session is None:
            try:
                self._session = opwire.connect(self._url, default=False)
            except (opwire.ConnectError, ValueError) as error:
                raise CheckError(str(error)) from error
            self._session.timeout = self._timeout
        return self._session

    def _disconnect(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()


class OwnServerTarget(ServerTarget):
    """A server that lives as long as the check does."""

    def __init__(self, timeout: float | None = None) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115  (closed in close)
        self._session = None
        self._server = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "opwire",
                "serve",
                "--host",
                "127.0.0.1",
                "--port",
                "0",
                "--stop-with-stdin",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # Ctrl-C is for this process to handle
        )
        try:
            super().__init__(self._await_url(), timeout)
        except BaseException:
            self.close()
            raise
        self.name = "local server"

    def close(self) -> None:
        super().close()
        with self._log, self._server:
            with suppress(subprocess.TimeoutExpired):
                self._server.communicate(timeout=_EXIT_SECONDS)  # closes its stdin
            self._server.kill()

    def _await_url(self) -> str:
        output = self._server.stdout
        assert output is not None
        if not select.select([output], [], [], _START_SECONDS)[0]:
            raise CheckError(f"the local server did not start within {_START_SECONDS} s")
        if (line := output.readline()).startswith(_GREETING):
            return line.removeprefix(_GREETING).strip()
        self._log.seek(0)
        last_words = (self._log.read().strip() or line.strip() or "it said nothing").splitlines()[-1]
        raise CheckError(f"the local server did not start: {last_words.removeprefix('opwire: ')}")


def _remote(value: Any, session: opwire.Session, uploaded: dict[int, opwire.Tensor]) -> Any:
    """The value with its arrays uploaded. An array that is given twice becomes one tensor."""
    if isinstance(value, np.ndarray):
        if id(value) not in uploaded:
            uploaded[id(value)] = _upload(value, session)
        return uploaded[id(value)]
    if isinstance(value, list | tuple):
        return type(value)(_remote(item, session, uploaded) for item in value)
    if isinstance(value, Mapping):
        return {key: _remote(item, session, uploaded) for key, item in value.items()}
    return value


def _upload(array: NDArray[Any], session: opwire.Session) -> opwire.Tensor:
    if not (skipped := misalignment(array)):
        return session.from_numpy(array)
    # Uploads are aligned. Of two overlapping copies, the second starts where the array does.
    pair = strided(buffer_of(array), (2, *array.shape), (skipped * array.itemsize, *array.strides))
    return session.from_numpy(pair)[1]


def _local(output: Any) -> NDArray[Any]:
    return output.numpy() if isinstance(output, opwire.Tensor) else np.asarray(output)
