"""The operator's commands. They work on the database itself, so they need no key."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fanfold.cli.options import AsJson, Database
from fanfold.cli.terminal import complain, print_json, say
from fanfold.settings import load_settings

if TYPE_CHECKING:
    import sqlalchemy as sa

    from fanfold.archive.spending import Limit

app = typer.Typer(help="Manage a team's workspaces, people, keys and limits.", no_args_is_help=True)

Workspace = Annotated[str, typer.Argument(metavar="WORKSPACE")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A person in the workspace.")]


class Per(StrEnum):
    day = "day"
    week = "week"
    month = "month"
    ever = "ever"


Dollars = Annotated[str, typer.Argument(metavar="DOLLARS", help="An amount, or `none`.")]
PerOption = Annotated[Per, typer.Option(help="When the limit starts again.")]


@app.command()
def create(
    workspace: Workspace,
    admin: Annotated[str, typer.Option(metavar="NAME", help="Its first admin.")],
    database: Database = None,
) -> None:
    """Make a workspace, and print its first admin's key."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        people.add_workspace(db, workspace)
        secret = keys.issue(db, people.add_person(db, workspace, admin, "admin").id)
    _show(secret, admin)


@app.command()
def add(
    workspace: Workspace,
    name: Name,
    admin: Annotated[bool, typer.Option("--admin", help="Make them an admin.")] = False,
    database: Database = None,
) -> None:
    """Add a person, and print their key."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        person = people.add_person(db, workspace, name, "admin" if admin else "member")
        secret = keys.issue(db, person.id)
    _show(secret, name)


@app.command()
def key(workspace: Workspace, name: Name, database: Database = None) -> None:
    """Print another key for a person."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        secret = keys.issue(db, people.find_person(db, workspace, name=name).id)
    _show(secret, name)


@app.command()
def revoke(
    workspace: Workspace,
    key: Annotated[str, typer.Argument(metavar="KEY", help="The key, or its id.")],
    database: Database = None,
) -> None:
    """Stop a key from working."""
    from fanfold.team import keys

    with _changing(database) as db:
        keys.revoke(db, keys.list_keys(db, workspace), keys.id_of(key))
    say(f"Revoked the key {keys.id_of(key)}.")


@app.command()
def remove(workspace: Workspace, name: Name, database: Database = None) -> None:
    """Remove a person and their keys. Their conversations stay in the archive."""
    from fanfold.team import people

    with _changing(database) as db:
        people.remove_person(db, person := people.find_person(db, workspace, name=name))
    say(f"Removed {name}. Their conversations have the owner {person.owner}.")


@app.command()
def limit(
    workspace: Workspace,
    dollars: Dollars,
    person: Annotated[
        str | None, typer.Option(metavar="NAME", help="Limit one person, not the workspace.")
    ] = None,
    per: PerOption = Per.month,
    database: Database = None,
) -> None:
    """Set a spending limit."""
    from fanfold.archive.spending import set_limit
    from fanfold.team import people
    from fanfold.team.owners import workspace_account
    from fanfold.team.spend import parse_limit

    new = parse_limit(dollars, per.value)
    with _changing(database) as db:
        people.check_workspace(db, workspace)
        own = people.find_person(db, workspace, name=person).owner if person is not None else None
        set_limit(db, own or workspace_account(workspace), new)
    report_limit(person or workspace, new)


def report_limit(who: str, new: "Limit | None") -> None:
    from fanfold.costs.spending import describe

    say(f"{who} may spend {describe(new) if new else 'without a limit'}.")


@app.command("list")
def list_(as_json: AsJson = False, database: Database = None) -> None:
    """Show the workspaces, with their people, keys, spending and limits."""
    from fanfold.cli.reports.team import gather, print_report

    with _changing(database) as db:
        report = gather(db)
    (print_json if as_json else print_report)(report)


@contextmanager
def _changing(database: str | None) -> Iterator["sa.Connection"]:
    from fanfold.archive import spending
    from fanfold.archive.database import Archive
    from fanfold.archive.optional_tables import OptionalTables
    from fanfold.team import tables

    archive = Archive(database or load_settings().archive_place)
    try:
        with OptionalTables(archive, tables.metadata, spending.metadata).writing() as db:
            yield db
    finally:
        archive.close()


def _show(secret: str, name: str) -> None:
    complain(f"this is the key for {name}. It is shown only once.")
    say(secret)
