"""Sums up a cell's cases, and groups its failures into findings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwire_diffcheck.checks import Check
from opwire_diffcheck.checks.kit.dtypes import DType
from opwire_diffcheck.engine.judge import Failure, Judgement
from opwire_diffcheck.records import Cell, Example, Finding, Verdict

_SUMMARIES = {
    "value": "Gives a wrong value",
    "nan": "Gives NaN where the answer is a number",
    "lost-nan": "Gives a number where the answer is NaN",
    "infinity": "Gives infinity where the answer is finite",
    "lost-infinity": "Gives a finite number where the answer is infinite",
    "zero-sign": "Gives a zero of the wrong sign",
    "dtype": "Gives the wrong dtype",
    "shape": "Gives the wrong shape",
    "outputs": "Gives the wrong number of outputs",
    "raised": "Raises an error on a valid input",
    "seed": "The seed does not decide the values",
    "crash": "The target died or hung",
    "harness": "The check itself failed",
}


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    findings: list[tuple[Finding, Example]]


class Tally:
    def __init__(self, check: Check, dtype: DType) -> None:
        self._check = check
        self._dtype = dtype.name
        self._counts = dict.fromkeys(Verdict, 0)
        self._known_cases = 0
        self._worst_ulp: float | None = None
        self._cases_by_cause: Counter[str] = Counter()
        self._smallest: dict[str, tuple[Verdict, Failure]] = {}

    def add(self, judgement: Judgement) -> None:
        self._counts[judgement.verdict] += 1
        if judgement.worst_ulp is not None:
            self._worst_ulp = max(judgement.worst_ulp, self._worst_ulp or 0.0)
        if judgement.failures and all(failure.defect for failure in judgement.failures):
            self._known_cases += 1
        self._cases_by_cause.update({failure.cause for failure in judgement.failures})
        for failure in judgement.failures:
            kept = self._smallest.get(failure.cause)
            if kept is None or _size(failure.example) < _size(kept[1].example):
                self._smallest[failure.cause] = judgement.verdict, failure

    def result(self, shrink: Callable[[Failure], Failure]) -> CellResult:
        check = self._check
        cell = Cell(
            check.family,
            check.op,
            self._dtype,
            self._counts,
            self._known_cases,
            self._worst_ulp,
            check.aspect.value,
        )
        smallest = self._smallest.values()
        return CellResult(
            cell, [(self._finding(verdict, it), shrink(it).example) for verdict, it in smallest]
        )

    def _finding(self, verdict: Verdict, failure: Failure) -> Finding:
        cause, defect = failure.cause, failure.defect
        return Finding(
            id="-".join(
                [self._check.op, self._dtype, *["gradient"] * (self._check.aspect == "gradient"), cause]
            ),
            op=self._check.op,
            dtype=self._dtype,
            verdict=verdict,
            cause=cause,
            summary=defect.summary if defect else _SUMMARIES.get(cause, f"Gives the wrong {cause}"),
            known=defect is not None,
            reason=defect.reason if defect else None,
            cases=self._cases_by_cause[cause],
            aspect=self._check.aspect.value,
        )


def _size(example: Example) -> int:
    return _elements([*example.args.values(), *example.kwargs.values(), example.actual])


def _elements(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_elements, value))
    return value.size if isinstance(value, np.ndarray) else 1
