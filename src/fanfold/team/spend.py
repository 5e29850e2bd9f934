"""Limits and balances, as people see and set them."""

from collections.abc import Mapping
from typing import Annotated, get_args

import msgspec
import sqlalchemy as sa

from fanfold.archive import spending
from fanfold.archive.spending import Balance, Limit
from fanfold.settings import values
from fanfold.settings.reading import read_value
from fanfold.settings.schema import Period
from fanfold.team.owners import workspace_account
from fanfold.team.people import Person, list_people


class AccountBalance(msgspec.Struct, frozen=True):
    """An account's limit, and what it has spent and reserved."""

    id: str
    name: str
    limit: float | None
    period: Period | None  # that the sums cover; without a limit, the month
    spent: float
    held: float
    estimated: float  # the part of `spent` for which no usage was reported

    @property
    def left(self) -> float | None:
        return None if self.limit is None else max(0, self.limit - self.spent - self.held)


class Spend(msgspec.Struct, frozen=True):
    """The balances of a workspace and its people."""

    workspace: AccountBalance | None
    people: list[AccountBalance]
    # The workspace's balance, over its own period, by person's id, with the rest under "".
    shares: dict[str, Balance] = {}


class NewLimit(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to set a limit."""

    dollars: Annotated[float, msgspec.Meta(ge=0)] | None
    period: Period | None = "month"

    @property
    def limit(self) -> Limit | None:
        return None if self.dollars is None else Limit(self.dollars, self.period)


def parse_limit(dollars: str, period: str) -> Limit | None:
    if dollars.strip().lower() == "none":
        return None
    per = read_value("the period", values.one_of(*get_args(Period), "ever"), period)
    return Limit(read_value("a limit", values.dollars, dollars), None if per == "ever" else per)


def form_limit(form: Mapping[str, str]) -> Limit | None:
    return parse_limit(form.get("dollars", "").strip() or "none", form.get("period") or "ever")


def read_balances(
    db: sa.Connection, accounts: Mapping[str, tuple[str, str]]
) -> list[AccountBalance]:
    """Reads accounts' balances. `accounts` maps each to the id and name to show."""
    limits = spending.read_limits(db, list(accounts))
    found = []
    for account, (id, name) in accounts.items():
        dollars, period = limits.get(account) or (None, "month")
        found.append(
            AccountBalance(id, name, dollars, period, *spending.read_balance(db, account, period))
        )
    return found


def read_spend(db: sa.Connection, workspace: str, only: Person | None = None) -> Spend:
    """Reads a whole workspace's balances or, with `only`, those whose limits bind that person."""
    people = [only] if only else list_people(db, workspace)
    own = read_balances(db, {person.owner: (person.id, person.name) for person in people})
    [whole] = read_balances(db, {workspace_account(workspace): (workspace, workspace)})
    if only:
        return Spend(None if whole.limit is None else whole, own)
    shares = {p.id: spending.read_balance(db, p.owner, whole.period) for p in people}
    parts = zip((whole.spent, whole.held, whole.estimated), *shares.values(), strict=True)
    rest = Balance(*(max(0, round(total - sum(named), 9)) for total, *named in parts))
    return Spend(whole, own, shares | {"": rest})
