"""How a cell or a finding reads at a glance. Each state has a glyph, so colour is never the only signal."""

from enum import Enum

from opwire_diffcheck.records import Cell, Finding, Verdict


class State(Enum):
    """The most urgent first."""

    NEW = "✕", "New finding"
    ERROR = "!", "Harness error"
    KNOWN = "◆", "Known finding"
    PASS = "✓", "Pass"
    PARTIAL = "◐", "Pass, partly unsupported"
    UNSUPPORTED = "⊘", "Unsupported"
    NOT_RUN = "·", "Not run"

    def __init__(self, glyph: str, label: str) -> None:
        self.glyph = glyph
        self.label = label

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")


FAILING = (State.NEW, State.ERROR, State.KNOWN)


def state_of_cell(cell: Cell | None) -> State:
    if cell is None or not any(cell.counts.values()):
        return State.NOT_RUN
    if cell.counts[Verdict.MISMATCH] + cell.counts[Verdict.CRASH] > cell.known_cases:
        return State.NEW
    if cell.counts[Verdict.ERROR]:
        return State.ERROR
    if cell.known_cases:
        return State.KNOWN
    if not cell.counts[Verdict.PASS]:
        return State.UNSUPPORTED
    return State.PARTIAL if cell.counts[Verdict.UNSUPPORTED] else State.PASS


def state_of_finding(finding: Finding) -> State:
    if finding.verdict is Verdict.ERROR:
        return State.ERROR
    return State.KNOWN if finding.known else State.NEW
