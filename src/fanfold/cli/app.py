"""Loads a command, runs it, and turns its failure into a line and an exit status."""

import atexit
import gc
import importlib
import io
import keyword
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fanfold.cli.terminal import complain
from fanfold.errors import FanfoldError, InputError

# In the order of `fanfold --help`, under these headings.
COMMANDS = {
    "Use it": ("on", "off", "doctor", "run", "serve", "chat", "ui", "mcp"),
    "Try it on files": ("replay", "compact", "inspect", "import"),
    "Look at conversations": ("list", "show", "search", "usage", "status", "export"),
    "Change a conversation": ("pin", "unpin", "summary", "undo", "here", "delete", "prune"),
    "Set up": ("models", "config", "prices", "team", "fleet"),
}
_LASTING = {"run", "serve", "chat", "ui", "mcp", "fleet"}  # these can't afford a long collection


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None:  # the process is ours
        # Modules and long histories are many objects and no garbage.
        gc.set_threshold(20_000 if _LASTING.intersection(arguments[:1]) else 500_000)
        atexit.register(gc.freeze)  # so that leaving doesn't wait for a last collection
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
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
    except MemoryError:
        complain("there is not enough memory for this")
        return 1
    return 0


def build(wanted: str | None = None) -> typer.Typer:
    """The application, with only the wanted command loaded if there is one of that name."""
    app = typer.Typer(
        cls=_Headed,
        rich_markup_mode=None,  # Rich's boxes would double the time that help takes
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    every = [name for names in COMMANDS.values() for name in names]
    for name in [wanted] if wanted in every else every:
        module = importlib.import_module(
            f"fanfold.cli.commands.{name}{'_' * keyword.iskeyword(name)}"
        )
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, **getattr(module, "OPTIONS", {}))(module.command)
    return app


class _Headed(TyperGroup):
    """Lists the commands under their headings."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in COMMANDS.items():
            rows = [(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fanfold {version('fanfold')}")
        raise typer.Exit


def _root(
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Keeps long LLM conversations inside the context window."""
    # Typer ends quietly if a pipe's reader has gone, which Python's own last flush would not.
    ctx.call_on_close(lambda: print(end="", flush=True))
