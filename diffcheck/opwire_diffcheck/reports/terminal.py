"""The progress bar and the summary."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opwire_diffcheck.records import Cell, Finding, Verdict
from opwire_diffcheck.reports.report import Report, describe_call

_MOST_LISTED = 20
_MOST_NAMED = 4


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[Cell], None]]:
    """Gives a function to call with each finished cell. Shows only on a terminal."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    # Without a thread to refresh it, the process stays safe to fork.
    progress = Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    )
    task = progress.add_task("", total=total)

    def advance(cell: Cell) -> None:
        is_another_op = cell.op != progress.tasks[0].description
        progress.update(task, advance=sum(cell.counts.values()), description=cell.op, refresh=is_another_op)

    with progress:
        yield advance


def print_summary(report: Report) -> None:
    """What matters most comes last, where the eye lands."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    run = report.run
    _print_known(console, [finding for finding, _ in report.findings if finding.known])
    _print_new(console, report)
    console.print(f"Run {run.id} on {run.target}: {run.suite} suite, seed {run.seed}")
    console.print(_totals(report))
    if run.new_findings:
        console.print(
            f"{_count(run.new_findings, 'new finding')}, {run.known_findings} known", style="bold red"
        )
    elif not report.problem:
        console.print(f"No new findings, {run.known_findings} known", style="bold green")


def _totals(report: Report) -> str:
    run = report.run
    counts = {verdict: f"{number:,} {verdict}" for verdict, number in run.counts.items() if number}
    if known_cases := sum(cell.known_cases for cell in report.cells):
        counts[Verdict.MISMATCH] += f" ({known_cases:,} known)"
    cases, ops = _count(run.finished_cases, "case"), _count(len({cell.op for cell in report.cells}), "op")
    seconds = (run.updated_at - run.started_at).total_seconds()
    return f"{cases} of {ops} in {seconds:.1f} s: {', '.join(counts.values()) or 'none finished'}"


def _print_known(console: Console, findings: list[Finding]) -> None:
    ops_by_summary: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        ops_by_summary[finding.summary][finding.op] = None
    if findings:
        console.print("Known defects of torch", style="bold")
        for summary, ops in ops_by_summary.items():
            names = [*ops][:_MOST_NAMED] + (
                [f"{len(ops) - _MOST_NAMED} more"] if len(ops) > _MOST_NAMED else []
            )
            console.print(Text.assemble("  ", (", ".join(names), "yellow"), f": {summary}"))
        console.print()


def _print_new(console: Console, report: Report) -> None:
    new = [(finding, example) for finding, example in report.findings if not finding.known]
    for finding, example in new[:_MOST_LISTED]:
        title = Text.assemble(
            (finding.id, "bold red"), f"  {finding.summary} ({_count(finding.cases, 'case')})"
        )
        detail = "".join(letter if letter.isprintable() else "?" for letter in example.detail)
        console.print(title, f"  {describe_call(finding.op, example)}", f"  {detail}\n", sep="\n")
    if len(new) > _MOST_LISTED:
        console.print(f"... and {len(new) - _MOST_LISTED} more; see them with --json or `opwire dashboard`\n")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
