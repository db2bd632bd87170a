"""Queues commands, sends them in batches, and keeps the failures that nobody was waiting for."""

import threading
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import numpy as np

from opwire.remote.callers import caller_stacklevel, calling_line
from opwire.wire import messages, values
from opwire.wire.arrays import Array, Bytes
from opwire.wire.dtypes import DTYPES
from opwire.wire.errors import SessionLostError, WireError, class_named
from opwire.wire.messages import Failure
from opwire.wire.websocket import WebSocket

T = TypeVar("T")
_BATCH_COMMANDS = 128
_replies = values.decoder(messages.Reply)


class OpQueue:
    """Not safe for threads by itself, but for `dropped`: its owner holds a lock around it."""

    def __init__(self, stream: WebSocket, url: str) -> None:
        self.stream = stream
        # Handles whose objects are gone. A finaliser adds to it, at any moment and from any thread.
        self.dropped: deque[int] = deque()
        self.round_trips: Counter[tuple[str, int]] = Counter()
        self.ended: str | None = None
        # Whether the last reply told of a command that failed. None between replies.
        self.saw_failures: bool | None = None
        self._url = url
        self._commands: list[msgspec.Raw] = []
        self._queued_bytes = 0
        self._batches_sent = 0
        self._sites: dict[tuple[str, int], int] = {("<unknown>", 0): 0}
        self._failures: dict[tuple[int, int], Failure] = {}
        self._warnings: deque[str] = deque()

    def trace(self) -> tuple[int, int]:
        """The site and thread for a command. A site is a number, so that no path leaves this machine."""
        return self._sites.setdefault(calling_line(), len(self._sites)), threading.get_ident()

    def put(self, command: messages.AnyCommand, bulk: Bytes | None = None) -> None:
        self._append(command)
        if (
            bulk is not None
            or len(self._commands) >= _BATCH_COMMANDS
            or self._queued_bytes > messages.PIECE_BYTES
        ):
            self.flush(bulk)

    def flush(self, bulk: Bytes | None = None) -> None:
        self._append_frees()
        with self._talking():
            self._send(waits=False)
            if bulk is not None:
                self.stream.send_pieces(bulk)

    def ask(self, command: messages.AnyCommand, answer_type: type[T] | Any) -> T:
        """Send all that is queued, then this, and wait. Raises this command's own failure only."""
        self._append(command)
        self.round_trips[calling_line()] += 1
        with self._talking():
            self._send(waits=True)
            reply: messages.Reply = _replies.decode(self.stream.receive())
            if reply.number != self._batches_sent - 1:
                raise WireError(f"a reply came for batch {reply.number}, which nobody waits on")
            answer: Any = None if reply.failure else self._decode(reply.value, answer_type)
        self._warnings += reply.warnings
        self.saw_failures = bool(reply.earlier_failures or reply.failure)
        for failure in reply.earlier_failures:
            self._failures.setdefault((failure.serial, failure.thread), failure)
        if reply.failure is not None:
            self._failures.pop((reply.failure.serial, threading.get_ident()), None)
            raise self._exception(reply.failure)
        return answer  # type: ignore[no-any-return]

    def _decode(self, value: Any, answer_type: Any) -> Any:
        if answer_type is not Array:
            return msgspec.convert(value, answer_type)
        return [self._receive_array(payload) for payload in msgspec.convert(value, list[messages.Payload])]

    def _receive_array(self, payload: messages.Payload) -> Array:
        # NumPy's allocation is aligned for any dtype, and is not written to before the data is.
        buffer = np.empty(payload.size, np.uint8).data
        if payload.data is None:
            self.stream.receive_pieces(payload.size, buffer)
        else:
            buffer[:] = payload.data
        return Array(DTYPES[payload.dtype], payload.shape, buffer)

    def raise_earlier_failure(self, *, of_any_thread: bool = False) -> None:
        """Raise the first failure among the commands that this thread, or one that has ended, queued."""
        if not self._failures:
            return
        others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        mine = [key for key in self._failures if of_any_thread or key[1] not in others]
        if mine:
            first, *later = (self._exception(self._failures.pop(key)) for key in mine)
            for error in later[:5]:
                first.add_note(f"Then also {type(error).__name__}: {error}")
            raise first

    def show_warnings(self) -> None:
        while self._warnings:
            warnings.warn(self._warnings.popleft(), UserWarning, stacklevel=caller_stacklevel())

    def end(self, why: str) -> None:
        if self.ended is None:
            self.ended = why
            self._commands.clear()
            self.stream.close()

    def _exception(self, failure: Failure) -> Exception:
        message = failure.message
        if failure.op is not None:
            file, line = list(self._sites)[failure.site]
            message = f"{message} (in {failure.op}, queued at {file}:{line})"
        return class_named(failure.error)(message)

    def _append(self, command: messages.AnyCommand) -> None:
        if self.ended is not None:
            raise SessionLostError(self.ended)
        # Encoded now, so that a value that cannot be sent raises at its own line.
        encoded = values.encode(command)
        self._append_frees()
        self._commands.append(msgspec.Raw(encoded))
        self._queued_bytes += len(encoded)

    def _append_frees(self) -> None:
        if self.dropped:
            handles = [self.dropped.popleft() for _ in range(len(self.dropped))]
            self._commands.append(msgspec.Raw(values.encode(messages.Free(handles))))

    def _send(self, *, waits: bool) -> None:
        self.stream.send(values.encode((self._batches_sent, self._commands, waits)))
        self._batches_sent += 1
        self._commands.clear()
        self._queued_bytes = 0

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """A message cut off half way leaves the stream out of step, so any error here ends the session."""
        lost = f"the session at {self._url} is lost, and its tensors with it"
        try:
            yield
        except TimeoutError:
            self.end(f"{lost}: the server gave no answer within {self.stream.socket.gettimeout():g} s")
            raise SessionLostError(self.ended) from None
        except (OSError, WireError, msgspec.DecodeError) as error:
            self.end(f"{lost}: its worker died, the server stopped or the network failed ({error})")
            raise SessionLostError(self.ended) from None
        except BaseException as error:
            self.end(f"{lost}: {type(error).__name__} interrupted a message")
            raise
