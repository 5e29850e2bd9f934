"""What each account has spent, what it holds for calls under way, and its limit."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import sqlalchemy as sa

from fanfold.archive.columns import Number, Text
from fanfold.archive.database import insert, lock_owners

Period = Literal["day", "week", "month"]

_UNITS = 10**9  # to the dollar; whole numbers add up exactly

metadata = sa.MetaData()

limits = sa.Table(
    "spending_limits",
    metadata,
    sa.Column("account", Text, primary_key=True),
    sa.Column("dollars", sa.Double, nullable=False),
    sa.Column("period", Text),
)

spent = sa.Table(
    "spent",
    metadata,
    sa.Column("account", Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("amount", Number, nullable=False),
)

# The most that a call under way can cost. If its server dies, the hold stays, and counts.
holds = sa.Table(
    "holds",
    metadata,
    sa.Column("call", Text, primary_key=True),
    sa.Column("account", Text, primary_key=True),
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("amount", Number, nullable=False),
    sa.Index("ix_holds_account", "account"),
)


class Limit(NamedTuple):
    dollars: float
    period: Period | None = None  # of the calendar, in UTC. None never starts again.


class Balance(NamedTuple):
    spent: float
    held: float


def set_limit(db: sa.Connection, account: str, limit: Limit | None) -> None:
    lock(db, [account])
    db.execute(limits.delete().filter_by(account=account))
    if limit:
        db.execute(limits.insert().values(account=account, **limit._asdict()))


def read_limits(db: sa.Connection, accounts: Sequence[str]) -> dict[str, Limit]:
    rows = db.execute(limits.select().where(limits.c.account.in_(accounts)))
    return {row.account: Limit(row.dollars, row.period) for row in rows}


def read_balance(db: sa.Connection, account: str, period: Period | None) -> Balance:
    """Both sums come from one statement, so a call that settles meanwhile is in exactly one."""
    sums = (
        sa.select(sa.func.coalesce(sa.func.sum(table.c.amount), 0))
        .where(table.c.account == account, table.c.day >= _first_day(period))
        .scalar_subquery()
        for table in (spent, holds)
    )
    return Balance(*(int(amount) / _UNITS for amount in db.execute(sa.select(*sums)).one()))


def lock(db: sa.Connection, accounts: Iterable[str]) -> None:
    """Until the commit, no other server takes a hold on these accounts."""
    lock_owners(db, (f"\n{account}" for account in accounts))  # no owner's name has a newline


def hold(db: sa.Connection, call: str, accounts: Sequence[str], dollars: float) -> None:
    row = {"call": call, "day": _today(), "amount": round(dollars * _UNITS)}
    db.execute(holds.insert(), [{"account": account, **row} for account in accounts])


def settle(db: sa.Connection, costs: dict[str, float]) -> None:
    """Turn the calls' holds into what they cost. Doing it twice changes nothing."""
    released = holds.delete().where(holds.c.call.in_(costs))
    rows = db.execute(released.returning(holds.c.account, holds.c.day, holds.c.call))
    sums: dict[tuple[str, date], int] = {}
    for account, day, call in rows:
        sums[account, day] = sums.get((account, day), 0) + round(costs[call] * _UNITS)
    new = insert(db, spent)
    added = {"amount": spent.c.amount + new.excluded.amount}
    upsert = new.on_conflict_do_update(index_elements=list(spent.primary_key), set_=added)
    for (account, day), amount in sorted(sums.items()):  # in one order, against deadlocks
        db.execute(upsert, {"account": account, "day": day, "amount": amount})


def _today() -> date:
    return datetime.now(UTC).date()


def _first_day(period: Period | None) -> date:
    today = _today()
    match period:
        case "day":
            return today
        case "week":
            return today - timedelta(today.weekday())
        case "month":
            return today.replace(day=1)
        case None:
            return date.min
