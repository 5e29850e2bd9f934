import gc
import logging
import sys
from typing import TYPE_CHECKING, Any

import click

from fanfold.cli import options
from fanfold.cli.logs import log_as_json, start_log
from fanfold.errors import FanfoldError
from fanfold.settings import load_settings, without_secrets

if TYPE_CHECKING:
    from fanfold.engine import Context

IDLE_SECONDS = 120

log = logging.getLogger("fanfold")


@options.with_settings("upstream", "spend_limit", "host", "allowed_hosts")
@click.command("serve")
@options.port(default=options.DEFAULT_PORT)
@click.option("--team", is_flag=True, help="Serve workspaces: every request needs a person's key.")
@options.verbose
@click.option("--service", is_flag=True, help="As `fanfold on` runs it: on an inherited socket.")
@click.option(
    "--idle",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    default=IDLE_SECONDS,
    show_default=True,
    help="When --service ends by itself.",
)
def command(
    given: dict[str, Any], port: int, team: bool, verbose: bool, service: bool, idle: float
) -> None:
    """Run the proxy and the console, on loopback unless --host says otherwise."""
    from fanfold.cli.serving import run

    start_log(verbose)
    if service:
        return run(_run_service(given, idle))
    settings = load_settings(**given, team=team or None)
    if settings.log_format == "json":
        log_as_json()
    return run(_open({**given, "team": team or None}, port))


async def _run_service(given: dict[str, Any], idle: float) -> None:
    from fanfold.engine import Context
    from fanfold.server.service import serve_fault, serve_until_idle
    from fanfold.setup.managers import inherited_socket

    listener = inherited_socket()
    try:
        context = Context.stored(**given)
    except FanfoldError as fault:
        return await serve_fault(listener, fault)
    with context:
        gc.freeze()
        return await serve_until_idle(context, listener, idle)


async def _open(given: dict[str, Any], port: int) -> None:
    from fanfold.engine import Context

    with Context.stored(**given) as context:
        await _serve(context, port)


async def _serve(context: "Context", port: int) -> None:
    if context.settings.team:
        from fanfold.fleets import add_fleets
        from fanfold.team.server import serving_team

        async with serving_team(context, port, add_fleets) as url:
            await _stay(context, url, f"{url}/fanfold/")
    else:
        from fanfold.server.plain import serving_plain

        async with serving_plain(context, port) as addresses:
            await _stay(context, *addresses)


async def _stay(context: "Context", url: str, console: str) -> None:
    from fanfold.proxy.server import until_stopped

    log.info("fanfold is listening on %s", url)
    log.info("  OpenAI clients:    OPENAI_BASE_URL=%s/openai/v1", url)
    log.info("  Anthropic clients: ANTHROPIC_BASE_URL=%s/anthropic", url)
    log.info("  Recall over MCP:   %s/fanfold/mcp", url)
    if upstream := context.settings.upstream:
        log.info("  Other paths go to %s", without_secrets(upstream))
    if context.settings.log_format == "text":
        # Not through the log, which would mask its token.
        print(f"The console is at {console}", file=sys.stderr, flush=True)
    gc.freeze()  # or every full collection would go through all the modules, and stall streams
    await until_stopped()
