import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fanfold.cli import options
from fanfold.cli.logs import log_to_home
from fanfold.cli.terminal import complain
from fanfold.errors import InputError

if TYPE_CHECKING:
    from fanfold.engine import Context

NOT_EXECUTABLE, NOT_FOUND = 126, 127


@options.with_settings("upstream", "spend_limit")
@click.command(
    "run",
    # From the client's name on, every word is the client's.
    context_settings={"allow_interspersed_args": False},
)
@click.argument(
    "client",
    nargs=-1,
    required=True,
    metavar="COMMAND...",
    help="claude, codex, opencode, pi, goose or any other.",
)
@options.verbose
@click.option(
    "--proxy/--no-proxy",
    default=True,
    show_default=True,
    help="Without it, Claude Code keeps its own address, and with that Remote Control. A "
    "plug-in then folds when it would compact.",
)
@options.yes
def command(
    given: dict[str, Any], client: tuple[str, ...], verbose: bool, proxy: bool, yes: bool
) -> None:
    """Run a client with its requests going through fanfold."""
    if not (program := shutil.which(client[0])):
        exists = os.sep in client[0] and os.path.exists(client[0])
        complain(f"{client[0]}: {'not executable' if exists else 'command not found'}")
        sys.exit(NOT_EXECUTABLE if exists else NOT_FOUND)

    from fanfold.cli.serving import run
    from fanfold.engine import Context

    log = log_to_home(verbose)
    with Context.stored(**given) as context:
        if context.archive.created:
            complain(
                f"conversations are kept in {context.archive.name}, without their headers. "
                "`fanfold delete` and `fanfold prune` remove them."
            )
        # An upstream in the settings is for other commands: this client's key isn't meant for it.
        upstream = context.settings.upstream if "upstream" in given else None
        choices = {"upstream": upstream, "proxied": proxy, "flags": given}
        status = run(_supervise(context, [program, *client[1:]], choices, yes))
    if verbose:
        complain(f"the log is {log}")
    sys.exit(status)


async def _supervise(
    context: "Context", client: list[str], choices: dict[str, Any], yes: bool
) -> int:
    from fanfold.cli.child import run_child
    from fanfold.cli.reports.run import RunSummary
    from fanfold.console import local_console
    from fanfold.proxy.clients import Launch, configure
    from fanfold.proxy.routing import Router
    from fanfold.proxy.server import running
    from fanfold.setup.switch import see_through

    summary, router = RunSummary(context), Router(context.settings.upstreams, choices["upstream"])
    console, link = local_console(context)
    with tempfile.TemporaryDirectory(prefix="fanfold-") as scratch:
        async with running(context, 0, console.mount, router=router, observer=summary.add) as url:
            launch = Launch(
                client[0], client[1:], context.settings, router, url, Path(scratch), **choices
            )
            see_through(launch)
            configure(launch)
            if launch.warning:
                _get_consent(launch.warning, launch.name, yes)
            for note in launch.notes:
                complain(note)
            complain(f"the console is at {link(url)}")
            try:
                status = await run_child([launch.program, *launch.arguments], launch.environment)
            except OSError as error:
                complain(f"{launch.name}: {error.strerror}")
                return NOT_EXECUTABLE
    with suppress(OSError):  # the terminal may be gone
        for line in summary.lines(launch):
            complain(line)
    return status


def _get_consent(warning: str, client: str, yes: bool) -> None:
    from fanfold.cli.stored import confirm

    if yes:
        complain(warning)
    elif sys.stdin.isatty():
        confirm(f"fanfold: {warning}\nRun {client} through fanfold all the same?")
    else:  # what is piped in is the client's
        raise InputError(f"{warning} Run {client} by itself, or use `fanfold run --yes`.")
