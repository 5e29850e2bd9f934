"""A workspace's fleets, every version of each, and who may change them."""

import re
import secrets
import time

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.spending import set_limit
from fanfold.archive.statements import lock_owners, records
from fanfold.errors import InputError
from fanfold.fleets.definition import Definition
from fanfold.fleets.tables import findings, fleets, runs, versions
from fanfold.team.errors import Conflict, Forbidden, NotFound
from fanfold.team.owners import fleet_owner
from fanfold.team.people import Person
from fanfold.team.spend import AccountBalance, read_balances


class Fleet(msgspec.Struct, frozen=True):
    """A named agent in a workspace, with the number of its current definition."""

    id: str
    workspace: str
    name: str
    creator: str
    version: int

    @property
    def owner(self) -> str:
        return fleet_owner(self.workspace, self.id)

    def editable_by(self, person: Person) -> bool:
        return person.is_admin or person.id == self.creator


class Version(msgspec.Struct, frozen=True):
    """Who saved one version of a definition, and when."""

    number: int
    author: str
    created: float


def check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise InputError("a fleet's name is up to 64 lower-case letters, digits, - and _")
    return name


def list_fleets(db: sa.Connection, workspace: str, **by: str) -> list[Fleet]:
    query = fleets.select().filter_by(workspace=workspace, **by)
    return records(Fleet, db.execute(query.order_by(fleets.c.name)))


def look_up(db: sa.Connection, workspace: str, name: str) -> Fleet | None:
    return next(iter(list_fleets(db, workspace, name=name)), None)


def find(db: sa.Connection, workspace: str, name: str) -> Fleet:
    if not (fleet := look_up(db, workspace, name)):
        raise NotFound("there is no such fleet")
    return fleet


def lock(db: sa.Connection, workspace: str, name: str) -> None:
    """Locks a fleet until the commit: no other server changes it or gives it work."""
    lock_owners(db, [f"\n\n{workspace}/{name}"])


def list_versions(db: sa.Connection, fleet: Fleet) -> list[Version]:
    query = sa.select(versions.c.number, versions.c.author, versions.c.created)
    return records(Version, db.execute(query.filter_by(fleet=fleet.id).order_by(sa.desc("number"))))


def definition_of(db: sa.Connection, fleet: Fleet, number: int = 0) -> Definition:
    wanted = {"fleet": fleet.id, "number": number or fleet.version}
    if not (stored := db.scalar(sa.select(versions.c.definition).filter_by(**wanted))):
        raise NotFound("the fleet has no such version")
    return msgspec.json.decode(stored, type=Definition)


def spending_of(db: sa.Connection, listed: list[Fleet]) -> list[AccountBalance]:
    return read_balances(db, {fleet.owner: (fleet.id, fleet.name) for fleet in listed})


def save(
    db: sa.Connection, person: Person, name: str, new: Definition, after: int | None = None
) -> Fleet:
    """Saves a new version, if anything changes. `after` is the one last seen; 0 for none."""
    lock(db, person.workspace, check_name(name))
    fleet = look_up(db, person.workspace, name)
    if fleet:
        check_can_edit(person, fleet)
    if after is not None and after != (fleet.version if fleet else 0):
        raise Conflict(
            f"{name} has been changed meanwhile: open it again"
            if after
            else f"there is already a fleet {name}"
        )
    old = definition_of(db, fleet) if fleet else None
    had = old.tools if old else ()
    if new.tools is None:
        new = replace(new, tools=had)
    elif new.tools != had and not person.is_admin:
        raise Forbidden("only an admin may choose a fleet's tools")
    if fleet and new == old:
        return fleet
    if fleet:
        fleet = replace(fleet, version=fleet.version + 1)
        db.execute(fleets.update().filter_by(id=fleet.id).values(version=fleet.version))
    else:
        fleet = Fleet(secrets.token_hex(8), person.workspace, name, person.id, 1)
        db.execute(fleets.insert(), msgspec.structs.asdict(fleet))
    row = {"fleet": fleet.id, "number": fleet.version, "author": person.name}
    text = msgspec.json.encode(new).decode()
    db.execute(versions.insert().values(**row, definition=text, created=time.time()))
    return fleet


def remove(db: sa.Connection, person: Person, name: str) -> Fleet:
    """Removes a fleet with its runs and its memory. The caller erases its conversations."""
    lock(db, person.workspace, name)
    check_can_edit(person, fleet := find(db, person.workspace, name))
    unfinished = runs.c.state.not_in(["done", "stopped"])
    if db.scalar(sa.select(runs.c.id).filter_by(fleet=fleet.id).where(unfinished).limit(1)):
        raise Conflict(f"{name} still has a run under way: stop it first")
    db.execute(findings.delete().filter_by(memory=fleet.owner))
    db.execute(fleets.delete().filter_by(id=fleet.id))
    set_limit(db, fleet.owner, None)
    return fleet


def check_can_edit(person: Person, fleet: Fleet) -> None:
    if not fleet.editable_by(person):
        raise Forbidden(f"only an admin, or whoever made {fleet.name}, may change it")
