"""The operator's commands for fleets. Like `fanfold team`, they work on the database itself."""

import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.commands.team import dollars_argument, per_option, report_limit
from fanfold.cli.layout import table
from fanfold.cli.stored import confirm, open_archive
from fanfold.cli.terminal import complain, print_json, say
from fanfold.errors import InputError, require_extra
from fanfold.phrases import ago

if TYPE_CHECKING:
    import sqlalchemy as sa

    from fanfold.engine import Context
    from fanfold.fleets.runs import Run

group = click.Group("fleet", help="Define fleets, send them events and follow runs.")

wait_option = click.option(
    "--wait", is_flag=True, help="Wait for the run, and print its last reply."
)

_POLL = 0.3  # seconds


@group.command()
@click.argument("workspace")
@click.argument("fleet")
@click.argument("file", type=options.PATH, help="YAML, JSON, TOML or Markdown.")
@options.database
def apply(workspace: str, fleet: str, file: Path, database: str | None) -> None:
    """Make a fleet from a file, or save a new version of it."""
    from fanfold.fleets import catalog, definition, resources

    written = definition.read_file(file)
    try:
        new, ignored = definition.read_definition(written, by_admin=True)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    with _open_admin(database, workspace) as admin, admin.writing() as db:
        resources.check(admin.context.settings, workspace, new)
        saved = catalog.save(db, admin.operator, fleet, new)
    if ignored:
        complain(f"these mean nothing to fanfold, and were left out: {', '.join(ignored)}")
    say(f"{fleet} is at version {saved.version}.")


@group.command("list")
@click.argument("workspace")
@options.as_json
@options.database
def list_(workspace: str, as_json: bool, database: str | None) -> None:
    """Show a workspace's fleets."""
    from fanfold.fleets import catalog

    with _open_admin(database, workspace) as admin, admin.reading() as db:
        fleets = catalog.list_fleets(db, workspace)
    if as_json:
        print_json(fleets)
    else:
        rows = [(fleet.name, str(fleet.version), fleet.owner) for fleet in fleets]
        table([("fleet", "version", "owner of its conversations"), *rows], "<><")


@group.command()
@click.argument("workspace")
@click.argument("fleet")
@click.option(
    "--version",
    type=click.IntRange(0, 10**9),
    metavar="VERSION",
    default=0,
    show_default=True,
    help="0 means the newest.",
)
@options.database
def show(workspace: str, fleet: str, version: int, database: str | None) -> None:
    """Print a fleet's definition, in a form that `apply` reads."""
    from fanfold.fleets import catalog

    with _open_admin(database, workspace) as admin, admin.reading() as db:
        print_json(catalog.definition_of(db, catalog.find(db, workspace, fleet), version))


@group.command()
@click.argument("workspace")
@click.argument("fleet")
@click.argument("text", help="The event, or - to read it in.")
@click.option("--key", help="An idempotency key: sent again, the event runs only once.")
@wait_option
@options.database
def send(
    workspace: str, fleet: str, text: str, key: str | None, wait: bool, database: str | None
) -> None:
    """Send an event, and print its run's id. A team's server does the work."""
    from fanfold.fleets import runs

    if text == "-":  # a character takes at most four bytes
        text = sys.stdin.buffer.read(4 * runs.LONGEST_EVENT + 4).decode(
            "utf-8-sig", "surrogateescape"
        )
    key = secrets.token_hex(8) if key is None else key
    with _open_admin(database, workspace) as admin:
        with admin.queueing() as db:
            run, new = runs.start(db, admin.operator, fleet, text, key)
        if not new:
            complain(f"this event was sent before, and its run is {run.state}")
        admin.follow(run, wait)


@group.command("runs")
@click.argument("workspace")
@click.argument("fleet", required=False)
@options.as_json
@options.database
def runs_(workspace: str, fleet: str | None, as_json: bool, database: str | None) -> None:
    """Show the newest runs."""
    from fanfold.fleets import runs
    from fanfold.text import one_line

    with _open_admin(database, workspace) as admin, admin.reading() as db:
        found = runs.newest(db, workspace, fleet)
    if as_json:
        print_json(found)
    else:
        rows = [(r.id, r.fleet, r.state, ago(r.created), one_line(r.outcome, 200)) for r in found]
        table([("run", "fleet", "state", "sent", "outcome"), *rows], "<<<<~")


@group.command()
@click.argument("workspace")
@click.argument("run")
@options.database
def stop(workspace: str, run: str, database: str | None) -> None:
    """Stop a run. Its history is kept, and it can be resumed."""
    from fanfold.fleets import runs

    with _open_admin(database, workspace) as admin, admin.writing() as db:
        found = runs.stop(db, admin.operator, run)
    say(f"The run is {found.state}.")


@group.command()
@click.argument("workspace")
@click.argument("run")
@wait_option
@options.database
def resume(workspace: str, run: str, wait: bool, database: str | None) -> None:
    """Let a stopped run go on."""
    from fanfold.fleets import runs

    with _open_admin(database, workspace) as admin:
        with admin.queueing() as db:
            found = runs.resume(db, admin.operator, run)
        admin.follow(found, wait)


@group.command("memory")
@click.argument("workspace")
@click.argument("fleet", required=False)
@options.as_json
@options.database
def memory_(workspace: str, fleet: str | None, as_json: bool, database: str | None) -> None:
    """Show a fleet's memory, or with no fleet the workspace's."""
    from fanfold.fleets import memory

    with _open_admin(database, workspace) as admin, admin.reading() as db:
        found = memory.read(db, [memory.name_of(db, workspace, fleet)])
    if as_json:
        print_json(found)
    else:
        say("\n".join(f"{one.key}: {one.text}" for one in found) or "Nothing has been saved yet.")


@group.command()
@click.argument("workspace")
@click.argument("fleet")
@dollars_argument
@per_option
@options.database
def limit(workspace: str, fleet: str, dollars: str, per: str, database: str | None) -> None:
    """Limit what all of a fleet's runs may spend."""
    from fanfold.archive.spending import set_limit
    from fanfold.fleets import catalog
    from fanfold.team.spend import parse_limit

    new = parse_limit(dollars, per)
    with _open_admin(database, workspace) as admin, admin.writing() as db:
        set_limit(db, catalog.find(db, workspace, fleet).owner, new)
    report_limit(fleet, new)


@group.command()
@click.argument("workspace")
@click.argument("fleet")
@options.yes
@options.database
def remove(workspace: str, fleet: str, yes: bool, database: str | None) -> None:
    """Erase a fleet, with its runs, their histories and its memory."""
    from fanfold.fleets import catalog

    with _open_admin(database, workspace) as admin:
        if not yes:
            confirm(f"Erase {fleet}, with its runs and its memory?")
        with admin.writing() as db:
            gone = catalog.remove(db, admin.operator, fleet)
        admin.context.delete_owner(gone.owner)
    say(f"Removed {fleet}.")


class _WorkspaceAdmin:
    """Reads and changes one workspace's fleets as its operator."""

    def __init__(self, context: "Context", workspace: str) -> None:
        from fanfold.archive import spending
        from fanfold.archive.optional_tables import OptionalTables
        from fanfold.fleets.tables import metadata
        from fanfold.team import people, tables

        store = OptionalTables(context.archive, tables.metadata, spending.metadata, metadata)
        self.context, self.reading, self.writing = context, store.reading, store.writing
        self.operator = people.Person("", workspace, "the operator", "admin")
        with self.reading() as db:
            people.check_workspace(db, workspace)

    def queueing(self) -> AbstractContextManager["sa.Connection"]:
        from fanfold.fleets import queue

        require_extra("team", "dbos", "a fleet")
        queue.prepare(self.context.read(lambda db: db.engine.url))
        return self.writing()

    def follow(self, run: "Run", wait: bool) -> None:
        from fanfold.agent.events import Silent
        from fanfold.fleets import runs

        if not wait:
            return say(run.id)
        complain(f"waiting for a server (fanfold serve --team) to finish the run {run.id}")
        silent = False
        while not run.ended:
            time.sleep(_POLL)
            with self.reading() as db:
                run = runs.find(db, self.operator.workspace, run.id)
                was_silent, silent = silent, runs.is_silent(db, run)
            if silent and not was_silent:
                complain(str(Silent()))
        if run.state == "stopped":
            complain(f"the run stopped: {run.outcome}")
            sys.exit(1)
        return say(run.outcome)


@contextmanager
def _open_admin(database: str | None, workspace: str) -> Iterator[_WorkspaceAdmin]:
    with closing(open_archive(database)) as context:
        yield _WorkspaceAdmin(context, workspace)
