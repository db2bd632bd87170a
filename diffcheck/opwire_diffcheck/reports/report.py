"""A finished or interrupted run, read back from the store."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opwire_diffcheck.records import Cell, Example, Finding, Run, Status, Verdict
from opwire_diffcheck.store import Store, StoreError

_MOST_SHOWN = 8


@dataclass(frozen=True)
class Report:
    run: Run
    cells: list[Cell]
    findings: list[tuple[Finding, Example]]

    @property
    def problem(self) -> str | None:
        """Why the run cannot vouch for the target, whatever it found."""
        run = self.run
        if run.status is not Status.COMPLETE:
            return f"the run stopped after {run.finished_cases:,} of {run.planned_cases:,} cases"
        if run.counts[Verdict.ERROR]:
            return f"the check itself failed on {run.counts[Verdict.ERROR]:,} cases"
        if run.counts[Verdict.UNSUPPORTED] == run.finished_cases:
            return f"nothing was checked: {run.target} supports none of the {run.finished_cases:,} cases"
        return None


def read_report(store: Store, run_id: int) -> Report:
    run = store.run(run_id)
    if run is None:
        raise StoreError(f"the store has no run {run_id}")
    findings = [store.finding(run_id, finding.id) for finding in store.findings(run_id)]
    return Report(run, store.cells(run_id), [found for found in findings if found])


def describe_call(op: str, example: Example) -> str:
    """The call in one line. Only small tensors show their values."""
    keywords = [f"{name}={_describe(value)}" for name, value in example.kwargs.items()]
    return f"{op}({', '.join([*map(_describe, example.args.values()), *keywords])})"


def _describe(value: Any) -> str:
    match value:
        case np.ndarray() if value.ndim == 0:
            return f"{value.dtype}({value[()]!s})"
        case np.ndarray() if (
            value.ndim == 1 < value.size and value.tobytes() == value[:1].tobytes() * value.size
        ):
            return f"{value.dtype}([{value[0]!s}] * {value.size})"
        case np.ndarray() if value.ndim == 1 and value.size <= _MOST_SHOWN:
            return f"{value.dtype}([{', '.join(map(str, value))}])"
        case np.ndarray():
            return f"<{value.dtype} of shape {'x'.join(map(str, value.shape))}>"
        case list() | tuple():
            return f"[{', '.join(map(_describe, value))}]"
        case np.dtype():
            return value.name
    return repr(value)
