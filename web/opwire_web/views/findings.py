"""Findings grouped by cause, so that one bug in many dtypes reads as one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from opwire_diffcheck.records import Finding, Verdict
from opwire_web.views.dtypes import dtype_order
from opwire_web.views.states import FAILING, State, state_of_finding


@dataclass(frozen=True)
class Cause:
    summary: str
    findings_by_op: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [finding for of_op in self.findings_by_op.values() for finding in of_op]


def by_urgency(findings: Iterable[Finding]) -> list[Finding]:
    """New before known, and a crash before a mismatch."""
    return sorted(
        findings,
        key=lambda finding: (
            FAILING.index(state_of_finding(finding)),
            finding.verdict is not Verdict.CRASH,
            finding.op,
            dtype_order(finding.dtype),
        ),
    )


def group_findings(findings: Iterable[Finding]) -> dict[State, list[Cause]]:
    groups: dict[State, dict[str, Cause]] = {}
    for finding in by_urgency(findings):
        causes = groups.setdefault(state_of_finding(finding), {})
        cause = causes.setdefault(finding.summary, Cause(finding.summary))
        cause.findings_by_op.setdefault(finding.op, []).append(finding)
    return {state: sorted(causes.values(), key=_weight, reverse=True) for state, causes in groups.items()}


def _weight(cause: Cause) -> tuple[bool, int]:
    """Crashes lead, then the causes that reach furthest."""
    return any(finding.verdict is Verdict.CRASH for finding in cause.findings), len(cause.findings)
