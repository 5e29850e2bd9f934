"""Limits and balances, as people see and set them."""

import math
from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from fanfold.archive import spending
from fanfold.archive.spending import Limit, Period
from fanfold.errors import InputError
from fanfold.team.owners import workspace_account
from fanfold.team.people import Person, list_people


class Standing(msgspec.Struct, frozen=True):
    id: str
    name: str
    limit: float | None
    period: Period | None  # that the sums cover; without a limit, the month
    spent: float
    held: float


class Spend(msgspec.Struct, frozen=True):
    workspace: Standing | None
    people: list[Standing]


def make_limit(dollars: float | None, period: Period | None) -> Limit | None:
    if dollars is not None and not (math.isfinite(dollars) and dollars >= 0):
        raise InputError("a limit is an amount in dollars, such as 2.50")
    return None if dollars is None else Limit(dollars, period)


def standings(db: sa.Connection, accounts: Mapping[str, tuple[str, str]]) -> list[Standing]:
    """`accounts` gives each account's id and name for people."""
    limits = spending.read_limits(db, list(accounts))
    found = []
    for account, (id, name) in accounts.items():
        dollars, period = limits.get(account) or (None, "month")
        found.append(
            Standing(id, name, dollars, period, *spending.read_balance(db, account, period))
        )
    return found


def read_spend(db: sa.Connection, workspace: str, only: Person | None = None) -> Spend:
    """The whole workspace's, or with `only` nothing but that person's."""
    people = [only] if only else list_people(db, workspace)
    own = standings(db, {person.owner: (person.id, person.name) for person in people})
    if only:
        return Spend(None, own)
    return Spend(standings(db, {workspace_account(workspace): (workspace, workspace)})[0], own)
