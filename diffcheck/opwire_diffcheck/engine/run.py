"""Works through a plan, writing to the store as it goes."""

import platform
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from opwire_diffcheck.engine.judge import judge
from opwire_diffcheck.engine.known import torch_defects
from opwire_diffcheck.engine.plan import Plan
from opwire_diffcheck.engine.shrink import shrink
from opwire_diffcheck.engine.tally import Tally
from opwire_diffcheck.records import Status
from opwire_diffcheck.store import Store
from opwire_diffcheck.targets.protocol import Target

_SECONDS_BETWEEN_WRITES = 0.25


def start_run(plan: Plan, planned_cases: int, target: Target, store: Store) -> int:
    return store.start_run(target.name, plan.suite.name, plan.seed, _environment(target), planned_cases)


def run_cases(
    run_id: int, plan: Plan, target: Target, store: Store, on_case: Callable[[str], None] = lambda op: None
) -> None:
    """Runs every case. Whatever ends it early, the finished cases are stored and the run is incomplete."""
    defects = torch_defects() if target.runs_torch else ()
    unwritten: list[Tally] = []
    status, written_at = Status.INCOMPLETE, time.monotonic()
    try:
        for check, dtype in plan.cells():
            judge_call = partial(judge, check, target=target, defects=defects)
            unwritten.append(tally := Tally(check, dtype))
            for call in plan.cases(check, dtype):
                tally.add(judge_call(call))
                on_case(check.op)
                if time.monotonic() - written_at > _SECONDS_BETWEEN_WRITES:
                    # Even with no finished cell, this shows that the run is alive.
                    finished, unwritten = unwritten[:-1], unwritten[-1:]
                    _write(store, run_id, finished)
                    written_at = time.monotonic()
            tally.shrink_examples(partial(shrink, check, judge=judge_call))
        status = Status.COMPLETE
    finally:
        _write(store, run_id, unwritten)
        store.finish_run(run_id, status)


def _write(store: Store, run_id: int, tallies: list[Tally]) -> None:
    cells = [cell for tally in tallies if any((cell := tally.cell()).counts.values())]
    store.add_results(run_id, cells, [finding for tally in tallies for finding in tally.findings()])


def _environment(target: Target) -> dict[str, Any]:
    versions = {name: version(name) for name in ("opwire", "numpy", "scipy", "ml-dtypes")}
    checker = {"python": platform.python_version(), "platform": platform.platform(), **versions}
    return {**target.environment, "checker": checker}
