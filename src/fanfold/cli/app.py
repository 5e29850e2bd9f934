"""Finds the commands, runs one, and turns its failure into a line and an exit status."""

import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from fanfold.cli import commands
from fanfold.cli.terminal import complain
from fanfold.errors import FanfoldError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        build(arguments[0] if arguments else None)(arguments, prog_name="fanfold")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except FanfoldError as error:
        complain(str(error))
        return 2 if isinstance(error, InputError) else 1
    return 0


def build(wanted: str | None = None) -> typer.Typer:
    """The application, with only the wanted command loaded if there is one of that name."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    # A trailing underscore lets a command be named like a Python keyword.
    modules = {
        found.name.rstrip("_"): found.name for found in pkgutil.iter_modules(commands.__path__)
    }
    for name in [wanted] if wanted in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, **getattr(module, "OPTIONS", {}))(module.command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fanfold {version('fanfold')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Keeps long LLM conversations inside the context window."""
