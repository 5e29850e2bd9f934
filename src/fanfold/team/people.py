"""Workspaces and the people in them."""

import re
import secrets
from typing import Literal

import msgspec
import sqlalchemy as sa

from fanfold.archive.statements import insert, lock_owners, records
from fanfold.errors import InputError
from fanfold.team.errors import NotFound
from fanfold.team.owners import person_owner
from fanfold.team.tables import people, workspaces

Role = Literal["admin", "member"]

_LONGEST_NAME = 100


class Person(msgspec.Struct, frozen=True):
    """A member of one workspace."""

    id: str
    workspace: str
    name: str
    role: Role

    @property
    def owner(self) -> str:
        return person_owner(self.workspace, self.id)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


def add_workspace(db: sa.Connection, name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
        raise InputError("a workspace's name is up to 40 lower-case letters, digits and hyphens")
    new = insert(db, workspaces).on_conflict_do_nothing().returning(workspaces.c.name)
    if not db.scalar(new, {"name": name}):
        raise InputError(f"there is already a workspace {name}")


def list_workspaces(db: sa.Connection) -> list[str]:
    return list(db.scalars(workspaces.select().order_by(workspaces.c.name)))


def check_workspace(db: sa.Connection, name: str) -> None:
    if not db.scalar(workspaces.select().filter_by(name=name)):
        raise NotFound(f"there is no workspace {name}")


def add_person(db: sa.Connection, workspace: str, name: str, role: Role) -> Person:
    check_workspace(db, workspace)
    person = Person(secrets.token_hex(8), workspace, name.strip(), role)
    if not (0 < len(person.name) <= _LONGEST_NAME and person.name.isprintable()):
        raise InputError(f"a person's name is 1 to {_LONGEST_NAME} printable characters")
    new = insert(db, people).on_conflict_do_nothing().returning(people.c.id)
    if not db.scalar(new, msgspec.structs.asdict(person)):
        raise InputError(f"{person.name} is already in the workspace {workspace}")
    return person


def list_people(db: sa.Connection, workspace: str) -> list[Person]:
    query = people.select().filter_by(workspace=workspace).order_by(people.c.name)
    return records(Person, db.execute(query))


def find_person(db: sa.Connection, workspace: str, **by: str) -> Person:
    """Finds a person by `id` or by `name`."""
    found = records(Person, db.execute(people.select().filter_by(workspace=workspace, **by)))
    if not found:
        raise NotFound(f"there is no such person in the workspace {workspace}")
    return found[0]


def set_role(db: sa.Connection, person: Person, role: Role) -> None:
    if role != "admin":
        _keep_an_admin(db, person)
    db.execute(people.update().filter_by(id=person.id).values(role=role))


def remove_person(db: sa.Connection, person: Person) -> None:
    """Removes a person and their keys."""
    _keep_an_admin(db, person)
    db.execute(people.delete().filter_by(id=person.id))


def _keep_an_admin(db: sa.Connection, leaving: Person) -> None:
    lock_owners(db, [leaving.workspace])
    admins = [person.id for person in list_people(db, leaving.workspace) if person.is_admin]
    if admins == [leaving.id]:
        raise InputError(f"{leaving.name} is the only admin: make someone else an admin first")
