"""Limits and balances, as people see and set them."""

from collections.abc import Mapping
from typing import Annotated, get_args

import msgspec
import sqlalchemy as sa

from fanfold.archive import spending
from fanfold.archive.spending import Limit
from fanfold.settings import values
from fanfold.settings.reading import read_value
from fanfold.settings.schema import Period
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


class NewLimit(msgspec.Struct, forbid_unknown_fields=True):
    """As the API takes one."""

    dollars: Annotated[float, msgspec.Meta(ge=0)] | None
    period: Period | None = "month"

    @property
    def limit(self) -> Limit | None:
        return None if self.dollars is None else Limit(self.dollars, self.period)


def typed_limit(dollars: str, period: str) -> Limit | None:
    if dollars.strip().lower() == "none":
        return None
    per = read_value("the period", values.one_of(*get_args(Period), "ever"), period)
    return Limit(read_value("a limit", values.dollars, dollars), None if per == "ever" else per)


def form_limit(form: Mapping[str, str]) -> Limit | None:
    return typed_limit(form.get("dollars", "").strip() or "none", form.get("period") or "ever")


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
