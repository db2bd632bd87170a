"""The progress bar and the summary."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from opwire_diffcheck.records import Finding, Verdict
from opwire_diffcheck.reports.report import Report, describe_call

_MOST_LISTED = 20


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call after each case, with its op. Shows only on a terminal."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=total)
        yield lambda op: progress.update(task, advance=1, description=op)


def print_summary(report: Report) -> None:
    """What matters most comes last, where the eye lands."""
    console = Console(markup=False, highlight=False, emoji=False)
    _print_known(console, [finding for finding, _ in report.findings if finding.known])
    _print_new(console, report)
    run = report.run
    seconds = (run.updated_at - run.started_at).total_seconds()
    ops = len({cell.op for cell in report.cells})
    known_cases = sum(cell.known_cases for cell in report.cells)
    counts = [
        f"{number:,} {verdict}"
        + (f" ({known_cases:,} known)" if verdict is Verdict.MISMATCH and known_cases else "")
        for verdict, number in run.counts.items()
        if number
    ]
    console.print(f"Run {run.id} on {run.target}: {run.suite} suite, seed {run.seed}", soft_wrap=True)
    console.print(
        f"{_count(run.finished_cases, 'case')} of {_count(ops, 'op')} in {seconds:.1f} s: {', '.join(counts) or 'none finished'}",
        soft_wrap=True,
    )
    if run.new_findings:
        console.print(
            f"{_count(run.new_findings, 'new finding')}, {run.known_findings} known", style="bold red"
        )
    elif not report.problem:
        console.print(f"No new findings, {run.known_findings} known", style="bold green")


def _print_known(console: Console, findings: list[Finding]) -> None:
    ops_by_summary: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        ops_by_summary[finding.summary][finding.op] = None
    table = Table("Known defect", "Seen in", box=None, pad_edge=False)
    for summary, ops in ops_by_summary.items():
        table.add_row(summary, Text(" ".join(ops), "yellow"))
    if findings:
        console.print(table, "")


def _print_new(console: Console, report: Report) -> None:
    new = [(finding, example) for finding, example in report.findings if not finding.known]
    for finding, example in new[:_MOST_LISTED]:
        title = Text.assemble(
            (finding.id, "bold red"), f"  {finding.summary} ({_count(finding.cases, 'case')})"
        )
        detail = "".join(letter if letter.isprintable() else "?" for letter in example.detail)
        console.print(
            title, f"  {describe_call(finding.op, example)}", f"  {detail}\n", sep="\n", soft_wrap=True
        )
    if len(new) > _MOST_LISTED:
        console.print(f"... and {len(new) - _MOST_LISTED} more; see them with --json or `opwire dashboard`\n")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
