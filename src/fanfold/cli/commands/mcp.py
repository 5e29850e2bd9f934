import threading
from typing import TYPE_CHECKING, Any

import click

from fanfold.cli import options
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.engine import Context


@options.with_settings("recall.scope")
@click.command("mcp")
@click.option("--owner", help="Whose folds, if not your own.")
def command(given: dict[str, Any], owner: str | None) -> None:
    """Serve the recall tool to an agent, over MCP on standard input and output."""
    from cachetools import cached

    from fanfold.mcp.server import RecallServer
    from fanfold.upstream import LOCAL_OWNER

    @cached({}, condition=threading.Condition())
    def context() -> "Context":
        from fanfold.engine import Context

        return Context.stored(**given)

    load_settings(**given)  # a wrong one is refused now, not at the first call
    RecallServer(owner or LOCAL_OWNER, context).run()
