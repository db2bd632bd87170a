"""A run's cells as a matrix of op by dtype."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opwire_diffcheck.records import Cell, Finding, Verdict
from opwire_web.views.dtypes import SHORT_NAMES, dtype_order
from opwire_web.views.findings import by_urgency
from opwire_web.views.states import FAILING, State, state_of_cell


@dataclass(frozen=True)
class Square:
    dtype: str
    state: State
    description: str
    finding: Finding | None
    """The most urgent of the cell's findings."""


@dataclass(frozen=True)
class Row:
    family: str
    op: str
    squares: list[Square]


@dataclass(frozen=True)
class Filter:
    search: str = ""
    only_failures: bool = False

    def admits(self, row: Row) -> bool:
        """Any word of the search may be part of the op's name, or of its family's."""
        words = self.search.lower().replace(",", " ").split()
        if words and not any(word in f"{row.op} {row.family}".lower() for word in words):
            return False
        return not self.only_failures or any(square.state in FAILING for square in row.squares)


@dataclass(frozen=True)
class Matrix:
    columns: dict[str, str]
    """Each dtype's short name."""
    rows: list[Row]
    ops: frozenset[str]


def build_matrix(cells: Sequence[Cell], findings: Sequence[Finding], chosen: Filter) -> Matrix:
    dtypes = sorted({*SHORT_NAMES, *(cell.dtype for cell in cells)}, key=dtype_order)
    cells_at: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        cells_at[cell.op, cell.dtype].append(cell)
    finding_at = {(finding.op, finding.dtype): finding for finding in reversed(by_urgency(findings))}

    def square(op: str, dtype: str) -> Square:
        aspects = cells_at[op, dtype]
        state = state_of_cell(_merged(aspects))
        tallies = ". ".join("Gradient: " * (cell.aspect == "gradient") + _tally(cell) for cell in aspects)
        description = f"{op} in {dtype}: {state.label}" + (f" ({tallies})" if aspects else "")
        return Square(dtype, state, description, finding_at.get((op, dtype)))

    ops = sorted({(cell.family, cell.op) for cell in cells})
    every_row = (Row(family, op, [square(op, dtype) for dtype in dtypes]) for family, op in ops)
    rows = list(filter(chosen.admits, every_row))
    columns = {dtype: SHORT_NAMES.get(dtype, dtype) for dtype in dtypes}
    return Matrix(columns, rows, frozenset(row.op for row in rows))


def _merged(cells: Sequence[Cell]) -> Cell | None:
    """An op's values and its gradient share one square."""
    if not cells:
        return None
    counts = {verdict: sum(cell.counts[verdict] for cell in cells) for verdict in Verdict}
    return replace(cells[0], counts=counts, known_cases=sum(cell.known_cases for cell in cells))


def _tally(cell: Cell) -> str:
    counts = ", ".join(f"{cases:,} {verdict}" for verdict, cases in cell.counts.items() if cases)
    return f"{counts}; worst error {cell.worst_ulp:.3g} ULP" if cell.worst_ulp else counts
