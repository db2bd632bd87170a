"""Runs a plan's cells, here or in several processes.

Both ways yield the cells' results in the plan's order, and None now and then while work goes on.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial

from opwire_diffcheck.checks import Check
from opwire_diffcheck.checks.kit.dtypes import DType
from opwire_diffcheck.engine.judge import judge
from opwire_diffcheck.engine.known import torch_defects
from opwire_diffcheck.engine.plan import Plan
from opwire_diffcheck.engine.shrink import shrink
from opwire_diffcheck.engine.tally import CellResult, Tally
from opwire_diffcheck.errors import CheckError
from opwire_diffcheck.packing import pack, unpack
from opwire_diffcheck.records import Cell, Example, Finding
from opwire_diffcheck.targets.protocol import Target

_SECONDS_BETWEEN_LOOKS = 0.1
_CASES_WORTH_A_PROCESS = 2000
_MOST_JOBS = 4

_assignment: tuple[Plan, Target]
"""What a worker process works on."""


def default_jobs(planned_cases: int, target: Target) -> int:
    """A module may hold state or a whole GPU, so only servers are called from several processes unasked."""
    if not target.runs_torch:
        return 1
    return max(min(os.cpu_count() or 1, planned_cases // _CASES_WORTH_A_PROCESS, _MOST_JOBS), 1)


def in_this_process(plan: Plan, target: Target) -> Generator[CellResult | None]:
    for check, dtype in plan.cells:
        yield from _run_cell(plan, check, dtype, target)


def in_processes(plan: Plan, target: Target, jobs: int) -> Generator[CellResult | None]:
    lifeline, held_end = os.pipe()
    # Forked, since checks hold closures, and a fresh interpreter would spend seconds on imports.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (plan, target, lifeline, held_end))
    try:
        futures = [pool.submit(_work, number) for number in range(len(plan.cells))]
        for future in futures:
            while not wait([future], _SECONDS_BETWEEN_LOOKS).done:
                yield None
            yield _received(*future.result())
    except BrokenProcessPool as error:
        raise CheckError("one of the check's own processes was killed") from error
    finally:
        os.close(held_end)
        pool.shutdown()
        os.close(lifeline)


def _run_cell(plan: Plan, check: Check, dtype: DType, target: Target) -> Iterator[CellResult | None]:
    judge_call = partial(judge, check, target=target, defects=torch_defects() if target.runs_torch else ())
    tally = Tally(check, dtype)
    for call in plan.cases(check, dtype):
        tally.add(judge_call(call))
        yield None
    yield tally.result(partial(shrink, check, judge=judge_call))


def _start_worker(plan: Plan, target: Target, lifeline: int, held_end: int) -> None:
    """The worker ends when the parent lets go of the lifeline, which a killed parent does too."""
    global _assignment
    _assignment = plan, target
    target.forked()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.close(held_end)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _work(number: int) -> tuple[Cell, list[tuple[Finding, bytes]]]:
    """Examples travel packed, since a pickle loses their strides."""
    plan, target = _assignment
    result = next(filter(None, _run_cell(plan, *plan.cells[number], target)))
    return result.cell, [(finding, pack(vars(example))) for finding, example in result.findings]


def _received(cell: Cell, findings: list[tuple[Finding, bytes]]) -> CellResult:
    return CellResult(cell, [(finding, Example(**unpack(example))) for finding, example in findings])
