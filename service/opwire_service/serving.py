"""Puts an ASGI application on a port, with a plain line for whatever goes wrong on the way."""

import contextlib
import errno
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_DRAIN_SECONDS = 5


class StartupError(Exception):
    """The server cannot start, for a reason that its user can mend."""


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except StartupError as error:
        print(f"opwire: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def listen(host: str, port: int) -> socket.socket:
    """Take the port before anything slow starts. Port 0 takes any that is free."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise StartupError(f"port {port} on {host} is in use; choose another with --port") from None
        raise StartupError(f"cannot listen on {host}:{port}: {error}") from None


def url_of(listener: socket.socket) -> str:
    """Where a program on this machine reaches the listener."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def stop_when_stdin_closes() -> None:
    """Ties this server's life to the process that started it, however that one ends."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def serve(app: "ASGIApp", listener: socket.socket, on_ready: Callable[[], None], ws: Any = "none") -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` runs once requests are being answered."""
    import uvicorn

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                on_ready()

    config = uvicorn.Config(
        app,
        ws=ws,
        ws_per_message_deflate=False,
        lifespan="on",
        log_level="warning",
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    Server(config).run([listener])
