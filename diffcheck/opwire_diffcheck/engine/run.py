"""Works through a plan, writing to the store as it goes."""

import platform
import time
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from typing import Any

from opwire_diffcheck.engine.plan import Plan
from opwire_diffcheck.engine.tally import CellResult
from opwire_diffcheck.engine.workers import in_processes, in_this_process
from opwire_diffcheck.records import Cell, Status
from opwire_diffcheck.store import Store
from opwire_diffcheck.targets.protocol import Target

_SECONDS_BETWEEN_WRITES = 0.25


def start_run(plan: Plan, planned_cases: int, target: Target, store: Store) -> int:
    return store.start_run(target.name, plan.suite.name, plan.seed, _environment(target), planned_cases)


def run_cases(
    run_id: int,
    plan: Plan,
    target: Target,
    store: Store,
    jobs: int = 1,
    on_cell: Callable[[Cell], None] = lambda cell: None,
) -> None:
    """Runs every case. Whatever ends it early, the finished cells are stored and the run is incomplete."""
    unwritten: list[CellResult] = []
    status, written_at = Status.INCOMPLETE, time.monotonic()
    try:
        with closing(in_processes(plan, target, jobs) if jobs > 1 else in_this_process(plan, target)) as work:
            for result in work:
                if result is not None:
                    unwritten.append(result)
                    on_cell(result.cell)
                if time.monotonic() - written_at > _SECONDS_BETWEEN_WRITES:
                    # Even with no finished cell, this shows that the run is alive.
                    finished, unwritten = unwritten, []
                    _write(store, run_id, finished)
                    written_at = time.monotonic()
        status = Status.COMPLETE
    finally:
        _write(store, run_id, unwritten)
        store.finish_run(run_id, status)


def _write(store: Store, run_id: int, results: list[CellResult]) -> None:
    findings = [finding for result in results for finding in result.findings]
    store.add_results(run_id, [result.cell for result in results], findings)


def _environment(target: Target) -> dict[str, Any]:
    versions = {name: version(name) for name in ("opwire", "numpy", "scipy", "ml-dtypes")}
    checker = {"python": platform.python_version(), "platform": platform.platform(), **versions}
    return {**target.environment(), "checker": checker}
