import logging
import sys
from typing import Annotated, Any

import typer

from fanfold.cli.options import with_settings
from fanfold.cli.terminal import start_log
from fanfold.settings import without_secrets

DEFAULT_PORT = 8787


@with_settings("upstream")
def command(
    given: dict[str, Any],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every request.")] = False,
) -> None:
    """Run the proxy on loopback."""
    from fanfold.cli.serving import run
    from fanfold.console import local_console
    from fanfold.engine.context import Context
    from fanfold.proxy.server import running, until_stopped

    async def serve(context: Context) -> None:
        console, link = local_console(context)
        async with running(context, port, console.mount) as url:
            log = logging.getLogger("fanfold")
            log.info("fanfold is listening on %s", url)
            log.info("  OpenAI clients:    OPENAI_BASE_URL=%s/openai/v1", url)
            log.info("  Anthropic clients: ANTHROPIC_BASE_URL=%s/anthropic", url)
            if upstream := context.settings.upstream:
                log.info("  Other paths go to %s", without_secrets(upstream))
            # Not through the log, which would mask its token.
            print(f"The console is at {link(url)}", file=sys.stderr, flush=True)
            await until_stopped()

    start_log(verbose)
    with Context.stored(**given) as context:
        run(serve(context))
