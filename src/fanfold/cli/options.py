"""Arguments that commands share, and the flags that stand for settings."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fanfold.settings import fields

LOCAL = "local"
DEFAULT_PORT = 8787

Id = Annotated[
    str, typer.Argument(metavar="ID", help="A conversation's id, the start of it, or `last`.")
]
Owner = Annotated[str, typer.Option(metavar="NAME", help="Whose conversations to use.")]
Database = Annotated[str | None, typer.Option(metavar="PATH", help=fields()["database"].help)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask first.")]
Clients = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CLIENT]...", help="claude, codex, opencode, pi, goose or gemini; otherwise all."
    ),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the request here.")
]

# Shown in every command's help; the other settings work as flags too.
COMMON = ("budget", "context_limit", "context_cap", "threshold", "strategy", "preset")
OTHER_SETTINGS = "\n\nAny other setting works as a flag too: `fanfold config` lists them."


def with_settings(*shown: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for every setting. It gets those that were used as `given`, a dict."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
        taken = {parameter.name for parameter in own}
        names = {name.replace(".", "_"): name for name in fields() if name not in taken}

        @functools.wraps(command)
        def run(**values: Any) -> None:
            flags = {name: values.pop(parameter) for parameter, name in names.items()}
            command(
                given={name: value for name, value in flags.items() if value is not None}, **values
            )

        flags = [
            _flag(parameter, name, name in (*COMMON, *shown)) for parameter, name in names.items()
        ]
        run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *flags)}
        run.__doc__ = f"{inspect.getdoc(command)}{OTHER_SETTINGS}"
        return run

    return decorate


@functools.cache
def _flag(parameter: str, name: str, shown: bool) -> inspect.Parameter:
    option = typer.Option(
        f"--{parameter.replace('_', '-')}",
        help=fields()[name].help,
        hidden=not shown,
        metavar="VALUE",
    )
    annotation = Annotated[str | None, option]
    return inspect.Parameter(
        parameter, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
