"""Arguments that commands share, and the flags that stand for settings."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from fanfold.settings import fields

LOCAL = "local"
DEFAULT_PORT = 8787
PATH = click.Path(path_type=Path)

conversation_id = click.argument("id", help="A conversation's id, the start of it, or `last`.")
clients = click.argument(
    "clients",
    nargs=-1,
    metavar="[CLIENT]...",
    help="claude, codex, opencode, pi, goose or gemini; otherwise all.",
)
owner = click.option(
    "--owner", metavar="NAME", default=LOCAL, show_default=True, help="Whose conversations to use."
)
database = click.option("--database", metavar="PATH", help=fields()["database"].help)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes = click.option("--yes", "-y", is_flag=True, help="Don't ask first.")
output = click.option("--output", "-o", type=PATH, metavar="FILE", help="Write the request here.")
verbose = click.option("--verbose", "-v", is_flag=True, help="Log every request.")
port = functools.partial(
    click.option,
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    show_default=True,
    help="0 takes a free one.",
)

# Shown in every command's help; the other settings work as flags too.
COMMON = ("budget", "context_limit", "context_cap", "threshold", "strategy", "preset")
OTHER_SETTINGS = "\n\nAny other setting works as a flag too: `fanfold config` lists them."

_Command = TypeVar("_Command", bound=click.Command)


def with_settings(*shown: str) -> Callable[[_Command], _Command]:
    """Give a command a flag for every setting. It gets those that were used as `given`, a dict."""

    def decorate(command: _Command) -> _Command:
        taken = {parameter.name for parameter in command.params}
        command.params += [
            _flag(name, name in (*COMMON, *shown)) for name in fields() if name not in taken
        ]
        command.help = inspect.cleandoc(command.help or "") + OTHER_SETTINGS
        return command

    return decorate


@functools.cache
def _flag(name: str, shown: bool) -> click.Option:
    def collect(context: click.Context, _: click.Parameter, value: str | None) -> None:
        given = context.params.setdefault("given", {})
        if value is not None:
            given[name] = value

    return click.Option(
        [f"--{name.replace('.', '-').replace('_', '-')}"],
        metavar="VALUE",
        help=fields()[name].help,
        hidden=not shown,
        expose_value=False,
        callback=collect,
    )
