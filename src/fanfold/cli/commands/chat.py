import sys
from pathlib import Path
from typing import Any

import click

from fanfold.cli import options
from fanfold.errors import InputError


@options.with_settings("model", "upstream", "dialect", "max_turns", "allowed_tools", "spend_limit")
@click.command("chat")
@click.argument("id", required=False, help="With --resume, which conversation.")
@click.option("--resume", "-r", is_flag=True, help="Continue conversation ID, or the last one.")
@click.option("--prompt", "-p", metavar="TEXT", help="Ask this, print the reply and end.")
@click.option(
    "--mcp-config", type=options.PATH, metavar="FILE", help="A JSON file with more mcpServers."
)
@click.option("--trust", is_flag=True, help="Use this folder's settings, hooks and servers.")
def command(
    given: dict[str, Any],
    id: str | None,
    resume: bool,
    prompt: str | None,
    mcp_config: Path | None,
    trust: bool,
) -> None:
    """Talk to a model that never runs out of context."""
    import asyncio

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

        sys.exit(run(settings, which, prompt))
