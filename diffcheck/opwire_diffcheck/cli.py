"""`opwire check`."""

import signal
import sys
import traceback
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from opwire_diffcheck.errors import CheckError


def _option(name: str, metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"OPWIRE_{name.upper()}", metavar=metavar, help=help, **limits)


def check(
    target: Annotated[
        str | None,
        _option("target", "TARGET", "A server's URL, or python:MODULE. Left out, a server of its own."),
    ] = None,
    ops: Annotated[str, _option("ops", "A,B", "Only these ops.")] = "",
    dtypes: Annotated[str, _option("dtypes", "A,B", "Only these dtypes.")] = "",
    suite: Annotated[str, _option("suite", "quick|full", "How many cases to run.")] = "quick",
    seed: Annotated[int, _option("seed", "N", "Decides the inputs.", min=0, max=2**63 - 1)] = 0,
    timeout: Annotated[
        float | None,
        _option(
            "timeout",
            "SECONDS",
            "When a call counts as hung: 60 for a server, 10 for a module.",
            min=0.001,
            max=1e6,
        ),
    ] = None,
    db: Annotated[
        str | None, _option("db", "URL", "Where runs are kept. By default, SQLite under ./.opwire/.")
    ] = None,
    json: Annotated[Path | None, _option("json", "FILE", "Write the report as JSON.")] = None,
    junit: Annotated[Path | None, _option("junit", "FILE", "Write the report as JUnit XML.")] = None,
) -> None:
    """Test a backend against independent references.

    Exits 0 if nothing is new, 1 on a finding that is not known, and 2 if the check itself failed.
    """
    # Imported here, so that the other commands and --help do not wait for SciPy and SQLAlchemy.
    from opwire_diffcheck.engine.plan import make_plan
    from opwire_diffcheck.engine.registry import all_checks
    from opwire_diffcheck.engine.run import run_cases, start_run
    from opwire_diffcheck.reports.files import as_json, as_junit
    from opwire_diffcheck.reports.report import read_report
    from opwire_diffcheck.reports.terminal import print_summary, progress_bar
    from opwire_diffcheck.store import DEFAULT_URL, Store
    from opwire_diffcheck.targets.opening import open_target

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    files = [(path, render) for path, render in ((json, as_json), (junit, as_junit)) if path]
    try:
        plan = make_plan(all_checks(), _names(ops), _names(dtypes), suite, seed)
        for path, _ in files:
            _write(path, "")  # fails now and not after the run, and leaves no stale report
        with Store(db or DEFAULT_URL) as store, closing(open_target(target, timeout)) as backend:
            planned, problem = plan.count(), None
            run_id = start_run(plan, planned, backend, store)
            try:
                with progress_bar(planned) as advance:
                    run_cases(run_id, plan, backend, store, advance)
            except KeyboardInterrupt:
                pass  # the report says how far it came
            except CheckError as error:
                problem = str(error)
            report = read_report(store, run_id)
        for path, render in files:
            _write(path, render(report))
        print_summary(report)
        if problem := problem or report.problem:
            raise CheckError(problem)
    except (CheckError, KeyboardInterrupt) as error:
        print(f"opwire: {str(error) or 'interrupted'}", file=sys.stderr)
        raise typer.Exit(2) from None
    except Exception:
        traceback.print_exc()  # Python's own exit code would be 1, which means a finding
        raise typer.Exit(2) from None
    raise typer.Exit(1 if report.run.new_findings else 0)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise CheckError(f"cannot write {path}: {error.strerror}") from error
