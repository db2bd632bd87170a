"""The workers that stateless calls share.

Under load a worker gets several small calls in one write, since waking it costs more than a small op. Those
that it has not begun after a moment are taken back, so a long call, a hang or a crash holds up no other.
"""

import asyncio
import itertools
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from opwire.wire import values
from opwire.wire.arrays import Bytes
from opwire_service import control
from opwire_service.api.fleet import Fleet
from opwire_service.api.problems import Kind, Problem, from_worker
from opwire_service.api.worker import Worker
from opwire_service.pulse import BEGUN
from opwire_service.settings import Limits

_MOST_IN_A_TURN = 32
_SMALL_BYTES = 4096
_SECONDS_TO_BEGIN = 0.01
# A timer may ring a millisecond early.
_SECONDS_TO_TAKE_BACK = _SECONDS_TO_BEGIN + 0.002


def queue_full(most: int) -> Problem:
    return Problem(Kind.QUEUE_FULL, f"max_queued_calls is {most}, and that many are waiting; try again")


async def value_of(answer: asyncio.Future[control.Response]) -> Any:
    response = await answer
    if response.error is not None:
        raise from_worker(response)
    return response.value


@dataclass(slots=True)
class _Call:
    message: list[Bytes]
    answer: asyncio.Future[control.Response]
    dead_workers_met: int = 0

    @property
    def is_small(self) -> bool:
        return len(self.message) == 1 and len(self.message[0]) <= _SMALL_BYTES

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


class Pool:
    def __init__(self, fleet: Fleet, size: int, limits: Limits) -> None:
        self._fleet = fleet
        self._size = size
        self._limits = limits
        self._idle: list[Worker] = []
        self._queue: deque[_Call] = deque()
        self._unanswered = 0
        self._at_work: set[asyncio.Task[None]] = set()

    @property
    def waiting(self) -> int:
        return max(self._unanswered - self._size, 0)

    async def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        for device in itertools.islice(itertools.cycle(self._fleet.devices), self._size):
            self._idle.append(await self._fleet.start(device, "pool"))

    def stop(self) -> None:
        self._queue.clear()
        for task in self._at_work:
            task.cancel()

    async def ask(self, request: control.AnyRequest) -> Any:
        return await value_of(self.submit(request))

    def submit(self, request: control.AnyRequest) -> asyncio.Future[control.Response]:
        self._require_room()
        call = _Call(values.encode_in_pieces(request), self._loop.create_future())
        self._queue.append(call)
        if self._idle:
            self._wake_a_worker()
        self._unanswered += 1
        call.answer.add_done_callback(self._note_answer)
        return call.answer

    def _note_answer(self, _: object) -> None:
        self._unanswered -= 1

    async def check(self) -> None:
        """Raises unless a call would be taken. Behind busy workers it does not wait."""
        self._require_room()
        if self._idle:
            await self.ask(control.ListTensors())

    def _require_room(self) -> None:
        if self._unanswered >= self._size + self._limits.max_queued_calls:
            raise queue_full(self._limits.max_queued_calls)

    def _wake_a_worker(self) -> None:
        task = self._loop.create_task(self._work(self._idle.pop()))
        self._at_work.add(task)
        task.add_done_callback(self._at_work.discard)

    def _put_back(self, calls: list[_Call]) -> None:
        self._queue.extendleft(reversed(calls))
        for _ in range(min(len(calls), len(self._idle))):
            self._wake_a_worker()

    async def _work(self, worker: Worker) -> None:
        while self._queue:
            await self._take_turn(worker, self._next_calls())
            if worker.dead:
                return self._fleet.in_background(self._replace(worker))
        self._idle.append(worker)

    def _next_calls(self) -> list[_Call]:
        share = min(math.ceil(self._unanswered / self._size), _MOST_IN_A_TURN)
        calls = [self._queue.popleft()]
        while self._queue and len(calls) < share and calls[0].is_small and self._queue[0].is_small:
            calls.append(self._queue.popleft())
        return calls

    async def _take_turn(self, worker: Worker, calls: list[_Call]) -> None:
        """`calls` shrinks to those that are still this worker's."""
        counters, answered = worker.pulse.counters, 0
        begun_before, begin_by = counters[BEGUN], time.monotonic() + _SECONDS_TO_BEGIN

        def take_back(keep: int) -> None:
            self._put_back(calls[keep:])
            del calls[keep:]

        def on_response(response: control.Response) -> None:
            nonlocal answered
            if response.too_late:
                take_back(answered)
            elif answered < len(calls) and not calls[answered].answer.done():
                calls[answered].answer.set_result(response)
            answered += 1

        # A worker counts a call before it looks at the clock, so it will run none beyond this count.
        timer = self._loop.call_later(
            _SECONDS_TO_TAKE_BACK, lambda: take_back(max(counters[BEGUN] - begun_before, 1))
        )
        try:
            messages = [call.message for call in calls]
            await worker.exchange(messages, on_response, self._limits.call_timeout_seconds, begin_by)
        except Exception as error:
            if answered < len(calls):
                # A worker that died while idle is no fault of this call, unless new ones do so too.
                calls[answered].dead_workers_met += 1
                had_begun = counters[BEGUN] - begun_before > answered
                is_overdue = isinstance(error, Problem) and error.kind is Kind.DEADLINE_EXCEEDED
                if had_begun or is_overdue or calls[answered].dead_workers_met > self._size:
                    calls[answered].fail(error)
                    answered += 1
            take_back(answered)
        finally:
            timer.cancel()

    async def _replace(self, worker: Worker) -> None:
        try:
            worker = await self._fleet.start(worker.config.device, "pool")
        except Problem as problem:  # the next call tries again
            if self._queue:
                self._queue.popleft().fail(problem)
        self._idle.append(worker)
        if self._queue:
            self._wake_a_worker()
