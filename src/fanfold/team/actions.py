"""What a person may see and change in their workspace, for the API and the pages alike."""

import sqlalchemy as sa

from fanfold.archive.spending import Limit, set_limit
from fanfold.archive.statements import lock_owners
from fanfold.errors import InputError
from fanfold.team import keys, people
from fanfold.team.owners import workspace_account
from fanfold.team.people import Person, Role
from fanfold.team.spend import Spend, read_spend


def visible_keys(db: sa.Connection, caller: Person) -> list[keys.Key]:
    every = keys.list_keys(db, caller.workspace)
    return [key for key in every if caller.is_admin or key.person == caller.id]


def revoke_key(db: sa.Connection, caller: Person, id: str) -> None:
    keys.revoke(db, visible_keys(db, caller), id)


def revoke_spare_key(db: sa.Connection, caller: Person, id: str) -> None:
    """Revokes a key, unless no admin would then have one."""
    lock_owners(db, [caller.workspace])
    admins = {person.id for person in people.list_people(db, caller.workspace) if person.is_admin}
    theirs = [key.id for key in keys.list_keys(db, caller.workspace) if key.person in admins]
    if caller.is_admin and theirs == [id]:
        raise InputError("no admin could sign in without this key: make yourself a new one first")
    revoke_key(db, caller, id)


def visible_spend(db: sa.Connection, caller: Person) -> Spend:
    return read_spend(db, caller.workspace, None if caller.is_admin else caller)


def invite(db: sa.Connection, admin: Person, name: str, role: Role) -> tuple[Person, str]:
    person = people.add_person(db, admin.workspace, name, role)
    return person, keys.issue(db, person.id, "invitation")


def invite_again(db: sa.Connection, admin: Person, id: str) -> tuple[Person, str]:
    """Replaces an unused invitation. One for a person who has joined would open their history."""
    person = people.find_person(db, admin.workspace, id=id)
    pending = any(each.person == id for each in keys.list_invitations(db, admin.workspace))
    if not (pending and keys.withdraw_invitation(db, id)):
        raise InputError(f"{person.name} has joined already, and can't be invited again")
    return person, keys.issue(db, id, "invitation")


def change_role(db: sa.Connection, admin: Person, id: str, role: Role) -> None:
    people.set_role(db, people.find_person(db, admin.workspace, id=id), role)


def remove(db: sa.Connection, admin: Person, id: str) -> None:
    people.remove_person(db, people.find_person(db, admin.workspace, id=id))


def change_limit(db: sa.Connection, admin: Person, id: str | None, limit: Limit | None) -> None:
    """Sets a person's spending limit or, with no id, the workspace's."""
    account = workspace_account(admin.workspace)
    if id is not None:
        account = people.find_person(db, admin.workspace, id=id).owner
    set_limit(db, account, limit)
