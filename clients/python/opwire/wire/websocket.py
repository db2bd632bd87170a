"""A blocking WebSocket on the sans-I/O layer: no threads and no compression, for client and worker alike."""

import contextlib
import socket
from collections import deque

from websockets.exceptions import InvalidState
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, State

from opwire.wire.arrays import Bytes
from opwire.wire.errors import WireError
from opwire.wire.messages import PIECE_BYTES

_RECEIVE_BYTES = 1 << 18


class WebSocket:
    """Raises `OSError` once the connection is over, whoever ended it."""

    def __init__(self, sock: socket.socket, protocol: Protocol) -> None:
        self.socket = sock
        self._protocol = protocol
        self._frames: deque[Frame] = deque()
        self._buffer = memoryview(bytearray(_RECEIVE_BYTES))

    def flush(self) -> None:
        for data in self._protocol.data_to_send():
            if data:
                self.socket.sendall(data)

    def send(self, message: Bytes) -> None:
        try:
            self._protocol.send_binary(message)
        except InvalidState:
            raise self._closed() from None
        self.flush()

    def send_pieces(self, data: Bytes) -> None:
        view = memoryview(data)
        for start in range(0, len(view), PIECE_BYTES):
            self.send(view[start : start + PIECE_BYTES])

    def receive(self) -> Bytes:
        parts: list[Bytes] = []
        while True:
            while not self._frames:
                if self._protocol.state is not State.OPEN:
                    raise self._closed()
                self.pump()
            frame = self._frames.popleft()
            if frame.fin and not parts:
                return frame.data
            parts.append(frame.data)
            if frame.fin:
                return b"".join(parts)

    def receive_pieces(self, size: int, destination: memoryview | None) -> None:
        """Fill `destination` with the next `size` bytes; without one, drop them."""
        filled = 0
        while filled < size:
            piece = self.receive()
            if filled + len(piece) > size:
                raise WireError(f"more data came than the {size} bytes announced")
            if destination is not None:
                destination[filled : filled + len(piece)] = piece
            filled += len(piece)

    def pump(self) -> None:
        """Wait for bytes, keep the data frames among them, and answer pings."""
        count = self.socket.recv_into(self._buffer)
        if count == 0:
            raise ConnectionError("the other end closed the connection")
        self._protocol.receive_data(bytes(self._buffer[:count]))
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode in (Opcode.BINARY, Opcode.TEXT, Opcode.CONT):
                self._frames.append(event)
        self.flush()

    def close(self, code: int = 1000, reason: str = "") -> None:
        with contextlib.suppress(OSError, InvalidState):
            self.socket.settimeout(1)
            # A close frame has room for 123 bytes of reason.
            self._protocol.send_close(code, reason.encode("ascii", "replace")[:123].decode())
            self.flush()
        self.socket.close()

    def _closed(self) -> ConnectionError:
        close = self._protocol.close_rcvd or self._protocol.close_sent
        return ConnectionError(close.reason if close and close.reason else "the connection was closed")
