from pathlib import Path
from typing import Annotated, Any

import typer

from fanfold.cli.options import with_settings
from fanfold.errors import InputError


@with_settings("model", "upstream", "dialect", "max_turns", "allowed_tools", "spend_limit")
def command(
    given: dict[str, Any],
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="With --resume, which conversation.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", "-r", help="Continue conversation ID, or the last one.")
    ] = False,
    prompt: Annotated[
        str | None,
        typer.Option("--prompt", "-p", metavar="TEXT", help="Ask this, print the reply and end."),
    ] = None,
    mcp_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON file with more mcpServers.")
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Use this folder's settings, hooks and servers.")
    ] = False,
) -> None:
    """Talk to a model that never runs out of context."""
    import asyncio
    import sys

    from fanfold.agent.connection import Connection
    from fanfold.cli.chat.project import settings_for

    if id and not resume:
        raise InputError(f"what is {id[:40]!r}? Ask with -p TEXT, or continue with --resume ID")
    attended = prompt is None and sys.stdin.isatty()
    settings = settings_for(Path.cwd(), given, mcp_config, trust, may_ask=attended)
    if not resume:
        Connection.find(settings)  # says how to get going before anything is started
    which = (id or "") if resume else None
    if attended:
        from fanfold.cli.chat.attended import InteractiveChat

        asyncio.run(InteractiveChat(settings).run(which))
    else:
        from fanfold.cli.chat.unattended import run

        raise typer.Exit(run(settings, which, prompt))
