"""Runs a plan's cells, here or in several processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opwire_diffcheck.engine.digests import Digesting
from opwire_diffcheck.engine.plan import Plan
from opwire_diffcheck.errors import CheckError
from opwire_diffcheck.findings.failures import Examiner
from opwire_diffcheck.findings.tally import CellResult, Tally
from opwire_diffcheck.known_file.entries import Entry
from opwire_diffcheck.packing import pack, unpack
from opwire_diffcheck.records import Cell, Example, Finding
from opwire_diffcheck.targets.protocol import Target

_SECONDS_BETWEEN_LOOKS = 0.1
_CASES_WORTH_A_PROCESS = 2000
_GPU_DRIVERS = Path("/dev/nvidiactl"), Path("/dev/kfd")

Advance = Callable[[int], None]
"""Is told how many more cases have run."""
_Packed = tuple[Cell, list[tuple[Finding, bytes]]]


@dataclass(frozen=True)
class Work:
    plan: Plan
    target: Target
    known: Sequence[Entry] = ()

    def run_cell(self, number: int, advance: Advance = lambda cases: None) -> CellResult:
        check, dtype = self.plan.cells[number]
        examiner = Examiner(check, dtype.name, self.target, self.known)
        tally, digests = Tally(examiner), Digesting(self.target)
        for call in self.plan.cases(check, dtype):
            digests.note(call)
            judgement = examiner.judge(call, through=digests)
            tally.add(judgement, examiner.explain(call, judgement))
            advance(1)
        return tally.result(digests.inputs, digests.outputs)


def default_jobs(planned_cases: int, work: Work) -> int:
    """One for each core, as far as there is work for it and the target has room."""
    jobs = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if work.target.runs_torch:
        # Each job holds a session, and others use the server too.
        jobs = min(jobs, work.target.environment().get("limits", {}).get("max_sessions", 2 * jobs) // 2)
    elif any(driver.exists() for driver in _GPU_DRIVERS):
        return 1  # a library may take all of a GPU's memory as it starts
    return max(min(jobs, planned_cases // _CASES_WORTH_A_PROCESS, len(work.plan.cells)), 1)


@contextmanager
def started(work: Work, jobs: int, advance: Advance) -> Iterator[Iterator[CellResult]]:
    """Gives each cell's result as it finishes. All forking is over by then, so threads may start."""
    numbers = range(len(work.plan.cells))
    if jobs == 1:
        yield (work.run_cell(number, advance) for number in numbers)
        return
    lifeline, held_end = os.pipe()
    # Forked, since checks hold closures, and a fresh interpreter would spend seconds on imports.
    context = multiprocessing.get_context("fork")
    cases_by_cell = context.RawArray("q", len(numbers))
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (work, cases_by_cell, lifeline, held_end))
    try:
        yield _as_finished({pool.submit(_work_on, number) for number in numbers}, cases_by_cell, advance)
    except BrokenProcessPool as error:
        raise CheckError("one of the check's own processes was killed") from error
    finally:
        os.close(held_end)
        pool.shutdown()
        os.close(lifeline)


def _as_finished(pending: set[Future[_Packed]], cases_by_cell: Any, advance: Advance) -> Iterator[CellResult]:
    told = 0
    while pending:
        done, pending = wait(pending, _SECONDS_BETWEEN_LOOKS, FIRST_EXCEPTION)
        for future in sorted(done, key=lambda future: future.exception() is not None):
            cell, findings = future.result()
            yield CellResult(cell, [(finding, Example(**unpack(example))) for finding, example in findings])
        total = sum(cases_by_cell)
        advance(total - told)
        told = total


_assignment: tuple[Work, Any]
"""What a worker process works on, and where it counts its cases."""


def _start_worker(work: Work, cases_by_cell: Any, lifeline: int, held_end: int) -> None:
    """The worker ends when the parent lets go of the lifeline, which a killed parent does too."""
    global _assignment
    _assignment = work, cases_by_cell
    work.target.forked()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.close(held_end)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _work_on(number: int) -> _Packed:
    """Examples travel packed, since a pickle loses their strides."""
    work, cases_by_cell = _assignment

    def advance(cases: int) -> None:
        cases_by_cell[number] += cases

    result = work.run_cell(number, advance)
    return result.cell, [(finding, pack(vars(example))) for finding, example in result.findings]
