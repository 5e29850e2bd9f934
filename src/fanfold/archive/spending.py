"""What each account has spent, what it holds for calls under way, and its limit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import Number, Text
from fanfold.settings.schema import Period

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

# Every call runs these, and building one costs more than running it.
_LIMITS = limits.select().where(limits.c.account.in_(sa.bindparam("accounts", expanding=True)))
_HOLD = holds.insert()
_RELEASE = (
    holds.delete()
    .where(holds.c.call.in_(sa.bindparam("calls", expanding=True)))
    .returning(holds.c.account, holds.c.day, holds.c.call)
)
_ADD = sa.text(
    "INSERT INTO spent (account, day, amount) VALUES (:account, :day, :amount) "
    "ON CONFLICT (account, day) DO UPDATE SET amount = spent.amount + excluded.amount"
).bindparams(*(sa.bindparam(column.name, type_=column.type) for column in spent.c))
# One statement, so that a call that settles meanwhile is in exactly one of the sums.
_BALANCE = sa.select(
    *(
        sa.select(sa.func.coalesce(sa.func.sum(table.c.amount), 0))
        .where(table.c.account == sa.bindparam("account"), table.c.day >= sa.bindparam("since"))
        .scalar_subquery()
        for table in (spent, holds)
    )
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
    rows = db.execute(_LIMITS, {"accounts": accounts})
    return {row.account: Limit(row.dollars, row.period) for row in rows}


def read_balance(db: sa.Connection, account: str, period: Period | None) -> Balance:
    amounts = db.execute(_BALANCE, {"account": account, "since": _first_day(period)}).one()
    return Balance(*(int(amount) / _UNITS for amount in amounts))


def lock(db: sa.Connection, accounts: Iterable[str]) -> None:
    """Until the commit, no other server takes a hold on these accounts."""
    lock_owners(db, (f"\n{account}" for account in accounts))  # no owner's name has a newline


def hold(db: sa.Connection, call: str, accounts: Sequence[str], dollars: float) -> None:
    row = {"call": call, "day": _today(), "amount": round(dollars * _UNITS)}
    db.execute(_HOLD, [{"account": account, **row} for account in accounts])


def settle(db: sa.Connection, costs: dict[str, float]) -> None:
    """Turn the calls' holds into what they cost. Doing it twice changes nothing."""
    sums: Counter[tuple[str, date]] = Counter()
    for account, day, call in db.execute(_RELEASE, {"calls": list(costs)}):
        sums[account, day] += round(costs[call] * _UNITS)
    ordered = sorted(sums.items())  # against deadlocks
    if rows := [{"account": a, "day": day, "amount": amount} for (a, day), amount in ordered]:
        db.execute(_ADD, rows)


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
