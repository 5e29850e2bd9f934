import threading
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fanfold.cli.options import with_settings
from fanfold.settings import load_settings

if TYPE_CHECKING:
    from fanfold.engine import Context


@with_settings("recall.scope")
def command(
    given: dict[str, Any],
    owner: Annotated[str | None, typer.Option(help="Whose folds, if not your own.")] = None,
) -> None:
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
