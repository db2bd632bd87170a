"""Admits a client's WebSocket, then hands its socket to the session's worker. No byte is relayed."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from fastapi import FastAPI, WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from opwire.wire.messages import STREAM_PATH
from opwire_service import control
from opwire_service.api.backend import Backend
from opwire_service.api.problems import Problem

_EXTENSION = "opwire.hand_over"


class HandOverProtocol(WebSocketsSansIOProtocol):
    """Uvicorn's WebSocket protocol, with a scope extension through which a route takes the socket away."""

    async def run_asgi(self) -> None:
        self.scope["extensions"][_EXTENSION] = {"hand_over": self._hand_over}
        await super().run_asgi()

    async def _hand_over(self, receiver: Callable[[int], None]) -> None:
        self.stop_keepalive()
        self.transport.pause_reading()
        while self.transport.get_write_buffer_size():
            await asyncio.sleep(0.001)
        if self.transport.is_closing():
            raise ConnectionError
        receiver(self.transport.get_extra_info("socket").fileno())
        # Drops this process's descriptor and nothing more: no close frame, and no shutdown of the connection.
        self.close_sent = True
        self.transport.abort()


def add_stream_route(app: FastAPI, backend: Backend) -> None:
    @app.websocket(STREAM_PATH)
    async def stream(websocket: WebSocket) -> None:
        try:
            session = await backend.sessions.open(streamed=True)
            await session.worker.ask(control.ServeStream(session.id, backend.info))
        except Problem as problem:
            await websocket.send_denial_response(problem.response())
            return
        try:
            await websocket.accept()
            extension = cast(dict[str, Any], websocket.scope["extensions"][_EXTENSION])
            await extension["hand_over"](session.worker.pass_socket)
        except BaseException as error:
            session.worker.kill()
            if not isinstance(error, OSError):
                raise
