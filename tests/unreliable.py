"""A TCP proxy on loopback that breaks connections when it is told to."""

import contextlib
import math
import socket
import struct
import threading
import time
from urllib.parse import urlsplit


class UnreliableProxy:
    def __init__(self, url):
        parts = urlsplit(url)
        self._upstream = parts.hostname, parts.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{parts.scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cuts = self.connections = 0
        self.is_down = False
        # Bytes from its clients, and how long it dawdles over each 64 KiB or less of them.
        self.bytes_up = self.pause_seconds = 0
        # Gives each new connection the bytes that it may carry up and down.
        self.allowance = lambda: (math.inf, math.inf)
        self._pairs = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        for pair in list(self._pairs):
            self._sever(pair)

    def cut_after(self, *, up=math.inf, down=math.inf):
        """The open connections carry this many more bytes."""
        for pair in self._pairs:
            pair["left"] = [up, down]

    def strand(self):
        """The client's side breaks, and the server's side hears nothing of it."""
        for pair in self._pairs:
            pair["sides"] = pair["sides"][:1]
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    if self.is_down:
                        raise ConnectionError
                    server = socket.create_connection(self._upstream)
                except OSError:
                    client.close()
                    continue
                pair = {"sides": [client, server], "left": list(self.allowance())}
                self._pairs.append(pair)
                self.connections += 1
                for way, (source, sink) in enumerate([(client, server), (server, client)]):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(pair, way, source, sink), daemon=True).start()

    def _carry(self, pair, way, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if way == 0:
                    self.bytes_up += len(data)
                    if self.pause_seconds:
                        time.sleep(self.pause_seconds)
                left = pair["left"][way]
                pair["left"][way] -= len(data)
                sink.sendall(data[: min(left, len(data))])
                if len(data) > left:
                    self.cuts += 1
                    source.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    break
        self._sever(pair)

    def _sever(self, pair):
        with contextlib.suppress(ValueError):
            self._pairs.remove(pair)
        for side in pair["sides"]:
            with contextlib.suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)
