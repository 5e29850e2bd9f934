"""The operator's commands. They work on the database itself, so they need no key."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from fanfold.cli import options
from fanfold.cli.terminal import complain, print_json, say
from fanfold.settings import load_settings

if TYPE_CHECKING:
    import sqlalchemy as sa

    from fanfold.archive.spending import Limit

group = click.Group("team", help="Manage a team's workspaces, people, keys and limits.")

name_argument = click.argument("name", help="A person in the workspace.")
dollars_argument = click.argument("dollars", help="An amount, or `none`.")
per_option = click.option(
    "--per",
    type=click.Choice(["day", "week", "month", "ever"]),
    default="month",
    show_default=True,
    help="When the limit starts again.",
)


@group.command()
@click.argument("workspace")
@click.option("--admin", metavar="NAME", required=True, help="Its first admin.")
@options.database
def create(workspace: str, admin: str, database: str | None) -> None:
    """Make a workspace, and print its first admin's key."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        people.add_workspace(db, workspace)
        secret = keys.issue(db, people.add_person(db, workspace, admin, "admin").id)
    _show(secret, admin)


@group.command()
@click.argument("workspace")
@name_argument
@click.option("--admin", is_flag=True, help="Make them an admin.")
@options.database
def add(workspace: str, name: str, admin: bool, database: str | None) -> None:
    """Add a person, and print their key."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        person = people.add_person(db, workspace, name, "admin" if admin else "member")
        secret = keys.issue(db, person.id)
    _show(secret, name)


@group.command()
@click.argument("workspace")
@name_argument
@options.database
def key(workspace: str, name: str, database: str | None) -> None:
    """Print another key for a person."""
    from fanfold.team import keys, people

    with _changing(database) as db:
        secret = keys.issue(db, people.find_person(db, workspace, name=name).id)
    _show(secret, name)


@group.command()
@click.argument("workspace")
@click.argument("key", help="The key, or its id.")
@options.database
def revoke(workspace: str, key: str, database: str | None) -> None:
    """Stop a key from working."""
    from fanfold.team import keys

    with _changing(database) as db:
        keys.revoke(db, keys.list_keys(db, workspace), keys.id_of(key))
    say(f"Revoked the key {keys.id_of(key)}.")


@group.command()
@click.argument("workspace")
@name_argument
@options.database
def remove(workspace: str, name: str, database: str | None) -> None:
    """Remove a person and their keys. Their conversations stay in the archive."""
    from fanfold.team import people

    with _changing(database) as db:
        people.remove_person(db, person := people.find_person(db, workspace, name=name))
    say(f"Removed {name}. Their conversations have the owner {person.owner}.")


@group.command()
@click.argument("workspace")
@dollars_argument
@click.option("--person", metavar="NAME", help="Limit one person, not the workspace.")
@per_option
@options.database
def limit(workspace: str, dollars: str, person: str | None, per: str, database: str | None) -> None:
    """Set a spending limit."""
    from fanfold.archive.spending import set_limit
    from fanfold.team import people
    from fanfold.team.owners import workspace_account
    from fanfold.team.spend import parse_limit

    new = parse_limit(dollars, per)
    with _changing(database) as db:
        people.check_workspace(db, workspace)
        own = people.find_person(db, workspace, name=person).owner if person is not None else None
        set_limit(db, own or workspace_account(workspace), new)
    report_limit(person or workspace, new)


def report_limit(who: str, new: "Limit | None") -> None:
    from fanfold.costs.spending import describe

    say(f"{who} may spend {describe(new) if new else 'without a limit'}.")


@group.command("list")
@options.as_json
@options.database
def list_(as_json: bool, database: str | None) -> None:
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
