"""The `opwire` command. Each package adds its subcommands through the `opwire.commands` entry points."""

import sys
from importlib.metadata import entry_points
from typing import Annotated

import typer

from opwire._version import __version__

_EXTRA_FOR_PACKAGE = {"opwire_service": "server", "opwire_diffcheck": "check", "opwire_web": "all"}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"opwire {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Run PyTorch ops on another machine, and prove the answers right."""


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    commands = {entry.name: entry for entry in entry_points(group="opwire.commands")}
    asked = commands.get(sys.argv[1]) if len(sys.argv) > 1 else None
    for entry in [asked] if asked else commands.values():
        app.command(entry.name)(entry.load())
    try:
        app(prog_name="opwire")
    except ModuleNotFoundError as error:
        extra = _EXTRA_FOR_PACKAGE.get(asked.module.partition(".")[0]) if asked else None
        if extra is None:
            raise
        print(
            f"opwire: this command needs {error.name}; install opwire with its [{extra}] extra",
            file=sys.stderr,
        )
        sys.exit(2)
