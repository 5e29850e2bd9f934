"""Loads a command, runs it, and turns its failure into a line and an exit status."""

import atexit
import gc
import importlib
import io
import keyword
import sys
from collections.abc import Sequence
from typing import Any

import click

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
_INTERRUPTED = 130  # 128 + SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None:  # the process is ours
        # Modules and long histories are many objects and no garbage.
        gc.set_threshold(20_000 if _LASTING.intersection(arguments[:1]) else 500_000)
        atexit.register(_abandon_objects)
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


def _abandon_objects() -> None:
    """Leave all memory for the system to take back. The tokenizer alone takes 40 ms to free."""
    everything = gc.get_objects()
    everything.append(everything)  # only a collection could free a cycle
    gc.freeze()


def build(wanted: str | None = None) -> click.Group:
    """The application, with only the wanted command loaded if there is one of that name."""

    @click.group("fanfold", cls=_Root, context_settings={"help_option_names": ["--help", "-h"]})
    @click.version_option(
        package_name="fanfold", message="%(prog)s %(version)s", help="Print the version."
    )
    @click.pass_context
    def root(context: click.Context) -> None:
        """Keeps long LLM conversations inside the context window."""
        # Click ends quietly if a pipe's reader has gone, which Python's own last flush would not.
        context.call_on_close(lambda: print(end="", flush=True))

    every = [name for names in COMMANDS.values() for name in names]
    for name in [wanted] if wanted in every else every:
        module = importlib.import_module(
            f"fanfold.cli.commands.{name}{'_' * keyword.iskeyword(name)}"
        )
        root.add_command(module.group if hasattr(module, "group") else module.command)
    return root


class _Root(click.Group):
    """Lists the commands under their headings, and ends as a shell expects after Ctrl-C."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in COMMANDS.items():
            rows = [(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
