"""The flags and exit codes of `opwire check`."""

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
    jobs: Annotated[
        int | None,
        _option(
            "jobs",
            "N",
            "How many processes run cases. By default, up to 4 for a server and 1 for a module.",
            min=1,
            max=256,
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
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Imports wait until here for the sake of --help, and so that a server starts while they run.
        from opwire_diffcheck.targets.opening import open_target

        with closing(open_target(target, timeout)) as backend:
            from opwire_diffcheck.command import run_check

            found = run_check(backend, _names(ops), _names(dtypes), suite, seed, jobs, db, json, junit)
    except (CheckError, KeyboardInterrupt) as error:
        print(f"opwire: {str(error) or 'interrupted'}", file=sys.stderr)
        raise typer.Exit(2) from None
    except ModuleNotFoundError:
        raise  # `opwire` says which extra to install
    except Exception:
        traceback.print_exc()  # Python's own exit code would be 1, which means a finding
        raise typer.Exit(2) from None
    raise typer.Exit(1 if found else 0)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
