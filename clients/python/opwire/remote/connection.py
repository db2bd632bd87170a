"""Opens the stream to a server."""

import json
import socket
from urllib.parse import urlsplit

import msgspec
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus
from websockets.protocol import State
from websockets.uri import WebSocketURI

from opwire.wire import messages, values
from opwire.wire.errors import ConnectError
from opwire.wire.websocket import WebSocket

# Long enough for a server that is still loading torch, or a worker that is starting CUDA.
_CONNECT_SECONDS = 30
_SECURE = {"http": False, "ws": False, "https": True, "wss": True}


def _stream_address(url: str) -> WebSocketURI:
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        secure = _SECURE[parts.scheme]
        if not parts.hostname:
            raise ValueError
        port = parts.port or (443 if secure else 80)
    except (KeyError, ValueError):
        raise ConnectError(f"{url!r} is not a server's address, such as http://127.0.0.1:8000") from None
    return WebSocketURI(secure, parts.hostname, port, parts.path.rstrip("/") + messages.STREAM_PATH, "")


def open_stream(url: str) -> tuple[WebSocket, messages.Hello]:
    address = _stream_address(url)
    sock = None
    try:
        sock = socket.create_connection((address.host, address.port), _CONNECT_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if address.secure:
            import ssl

            sock = ssl.create_default_context().wrap_socket(sock, server_hostname=address.host)
        return _shake_hands(sock, address, url)
    except BaseException as error:
        if sock is not None:
            sock.close()
        if isinstance(error, OSError | UnicodeError) and not isinstance(error, ConnectError):
            reason = getattr(error, "strerror", None) or error
            raise ConnectError(
                f"no opwire server answers at {url} ({reason}); `opwire serve` starts one"
            ) from None
        raise


def _shake_hands(sock: socket.socket, address: WebSocketURI, url: str) -> tuple[WebSocket, messages.Hello]:
    protocol = ClientProtocol(address, max_size=messages.MAX_MESSAGE_BYTES)
    stream = WebSocket(sock, protocol)
    protocol.send_request(protocol.connect())
    stream.flush()
    while protocol.state is State.CONNECTING:
        if protocol.handshake_exc is not None:
            raise ConnectError(f"{url} did not open a session: {_refusal(protocol.handshake_exc)}")
        stream.pump()
    greeting = stream.receive()
    try:
        theirs = msgspec.msgpack.decode(greeting)["protocol"]
        if theirs != messages.PROTOCOL:
            raise ConnectError(
                f"{url} speaks protocol {theirs} and this client {messages.PROTOCOL}; upgrade the older one"
            )
        return stream, values.decoder(messages.Hello).decode(greeting)
    except (msgspec.DecodeError, KeyError, TypeError):
        raise ConnectError(f"what answers at {url} is not an opwire server") from None


def _refusal(error: Exception) -> str:
    if not isinstance(error, InvalidStatus):
        return f"{error}; is it an opwire server?"
    try:
        return str(json.loads(error.response.body)["detail"])
    except (ValueError, KeyError, TypeError):
        return f"it answered HTTP {error.response.status_code}; is it an opwire server?"
