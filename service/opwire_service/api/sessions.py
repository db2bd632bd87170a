"""The open sessions. Each has a worker of its own, so a crash ends that session alone."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opwire_service import control
from opwire_service.api.problems import Kind, Problem
from opwire_service.api.workers import Worker
from opwire_service.settings import Limits

_ENDINGS_REMEMBERED = 1000


@dataclass
class Session:
    id: str
    worker: Worker
    streamed: bool
    idle_timer: asyncio.TimerHandle | None = None


class Sessions:
    def __init__(self, configs: Sequence[control.WorkerConfig], limits: Limits) -> None:
        self._configs = configs
        self._limits = limits
        self._open: dict[str, Session] = {}
        self._endings: dict[str, str] = {}
        self._starting = asyncio.Lock()

    async def open(self, *, streamed: bool) -> Session:
        async with self._starting:
            if len(self._open) >= self._limits.max_sessions:
                detail = f"max_sessions is {self._limits.max_sessions}; close one and try again"
                raise Problem(Kind.TOO_MANY_SESSIONS, detail)
            load = Counter(session.worker.config.device for session in self._open.values())
            worker = await Worker.start(min(self._configs, key=lambda config: load[config.device]))
            session = Session(secrets.token_urlsafe(18), worker, streamed)
            self._open[session.id] = session
        worker.ended.add_done_callback(lambda _: self._end(session, f"its worker {worker.fate}"))
        if not streamed:
            self._restart_idle_timer(session)
        return session

    def find(self, id: str) -> Session:
        if id not in self._open:
            ending = self._endings.get(id)
            detail = f"session {id} has ended: {ending}" if ending else f"there is no session {id}"
            raise Problem(Kind.UNKNOWN_SESSION, detail)
        return self._open[id]

    async def ask(self, id: str, request: control.AnyRequest) -> Any:
        session = self.find(id)
        if session.streamed:
            raise Problem(Kind.UNKNOWN_SESSION, f"session {id} is reached over its stream only")
        try:
            return await session.worker.ask(request, self._limits.call_timeout_seconds)
        finally:
            self._restart_idle_timer(session)

    async def close(self, session: Session) -> None:
        self._end(session, "it was closed")
        await session.worker.stop()

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close, list(self._open.values())))

    def _restart_idle_timer(self, session: Session) -> None:
        def expire() -> None:
            if not session.worker.busy:
                self._end(session, f"it went unused for session_idle_seconds, which is {seconds:g}")

        seconds = self._limits.session_idle_seconds
        if session.idle_timer is not None:
            session.idle_timer.cancel()
        if session.id in self._open:
            session.idle_timer = asyncio.get_running_loop().call_later(seconds, expire)

    def _end(self, session: Session, why: str) -> None:
        if self._open.pop(session.id, None) is None:
            return
        session.worker.kill()
        if session.idle_timer is not None:
            session.idle_timer.cancel()
        self._endings[session.id] = why
        if len(self._endings) > _ENDINGS_REMEMBERED:
            del self._endings[next(iter(self._endings))]
