"""Worker processes as the API sees them: one, and the pool that stateless calls share."""

import asyncio
import itertools
import multiprocessing
import signal
import socket
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from typing import Any, Self

from opwire.wire import values
from opwire_service import control
from opwire_service.api.problems import Kind, Problem, from_worker

_processes = multiprocessing.get_context("forkserver")
_responses = values.decoder(control.Response)


class Worker:
    """Takes one request at a time. After a crash or a missed deadline it is `dead`."""

    def __init__(self, process: BaseProcess, channel: socket.socket, config: control.WorkerConfig) -> None:
        self.config = config
        self._process = process
        self._channel = channel
        self._turn = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._killed = False
        self.ended: asyncio.Future[int] = self._loop.create_future()
        self._loop.add_reader(process.sentinel, self._note_end)

    @classmethod
    async def start(cls, config: control.WorkerConfig) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = _processes.Process(target=control.enter_worker, args=(theirs, config), daemon=True)
            await asyncio.to_thread(process.start)
        ours.setblocking(False)
        return cls(process, ours, config)

    @property
    def dead(self) -> bool:
        return self._killed or self.ended.done()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    def _note_end(self) -> None:
        self._loop.remove_reader(self._process.sentinel)
        self._process.join()
        self.ended.set_result(self._process.exitcode or 0)
        self._process.close()
        if not self.busy:
            self._channel.close()

    def kill(self) -> None:
        if not self.dead:
            self._killed = True
            self._process.kill()

    async def stop(self) -> None:
        self.kill()
        await asyncio.shield(self.ended)

    async def ask(self, request: control.AnyRequest, timeout: float | None = None) -> Any:
        message = values.encode(request)
        async with self._turn:
            try:
                async with asyncio.timeout(timeout):
                    response: control.Response = _responses.decode(await self._exchange(message))
            except TimeoutError:
                await self.stop()
                detail = f"the call was stopped after call_timeout_seconds, which is {timeout:g}"
                raise Problem(Kind.DEADLINE_EXCEEDED, detail) from None
            except OSError:
                await self.stop()
                raise Problem(Kind.WORKER_CRASHED, f"the worker {self.fate} during the call") from None
            except BaseException:
                self.kill()  # its answer would go to the next caller
                raise
            finally:
                if self.ended.done():
                    self._channel.close()
        if response.error is not None:
            raise from_worker(response)
        return response.value

    @property
    def fate(self) -> str:
        code = self.ended.result()
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"

    def pass_socket(self, descriptor: int) -> None:
        socket.send_fds(self._channel, [b"\0"], [descriptor])

    async def _exchange(self, message: bytes) -> memoryview:
        if self.dead:
            raise ConnectionError
        await self._loop.sock_sendall(self._channel, control.LENGTH.pack(len(message)) + message)
        return await self._receive(*control.LENGTH.unpack(await self._receive(control.LENGTH.size)))

    async def _receive(self, size: int) -> memoryview:
        message = remaining = memoryview(bytearray(size))
        while remaining:
            count = await self._loop.sock_recv_into(self._channel, remaining)
            if count == 0:
                raise ConnectionError
            remaining = remaining[count:]
        return message


class Pool:
    """Workers for stateless calls. One that has died is replaced when its turn comes."""

    def __init__(self, configs: Sequence[control.WorkerConfig], size: int, timeout: float) -> None:
        self._configs = list(itertools.islice(itertools.cycle(configs), size))
        self._timeout = timeout
        self._workers: list[Worker] = []
        self._idle: asyncio.LifoQueue[int] = asyncio.LifoQueue()

    async def start(self) -> None:
        for slot, config in enumerate(self._configs):
            self._workers.append(await Worker.start(config))
            self._idle.put_nowait(slot)

    async def stop(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._workers))

    async def ask(self, request: control.AnyRequest) -> Any:
        slot = await self._idle.get()
        try:
            if self._workers[slot].dead:
                self._workers[slot] = await Worker.start(self._configs[slot])
            return await self._workers[slot].ask(request, self._timeout)
        finally:
            self._idle.put_nowait(slot)
