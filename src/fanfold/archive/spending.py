"""What each account has spent, what it holds for calls under way, and its limit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from fanfold.archive.statements import lock_owners, upsert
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


def _daily_sums(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("account", Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("amount", Number, nullable=False),
    )


spent = _daily_sums("spent")
estimated = _daily_sums("spent_estimates")  # the part of it for which no usage was reported

# The most that a call under way can cost.
holds = sa.Table(
    "holds",
    metadata,
    sa.Column("call", Text, primary_key=True),
    sa.Column("account", Text, primary_key=True),
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("amount", Number, nullable=False),
    sa.Index("ix_holds_account", "account"),
)

# A hold whose lease has lapsed counts as spent, at its estimate. That is decided when a balance is
# read, so a server that was only paused can still renew the lease, or settle at the true cost.
leases = sa.Table(
    "hold_leases",
    metadata,
    sa.Column("call", Text, primary_key=True),
    sa.Column("expires", Number, nullable=False),
    sa.Column("estimate", Number, nullable=False),  # of its cost, if its server is dead
)

_NOW = sa.cast(sa.extract("epoch", sa.func.now()), Number)  # servers' own clocks may differ


def _sum(table: sa.Table, amount: sa.ColumnElement[int]) -> sa.Select[Any]:
    mine = table.c.account == sa.bindparam("account"), table.c.day >= sa.bindparam("since")
    return sa.select(sa.func.coalesce(sa.func.sum(amount), 0)).where(*mine)


def _sum_of_holds(live: Any, lapsed: Any) -> sa.Select[Any]:
    amount = sa.case((leases.c.expires >= _NOW, live), else_=lapsed)
    return _sum(holds, amount).select_from(holds.outerjoin(leases, leases.c.call == holds.c.call))


# Every call runs these, and building one costs more than running it.
_LIMITS = limits.select().where(limits.c.account.in_(sa.bindparam("accounts", expanding=True)))
_HOLD = holds.insert()
_RELEASE = (
    holds.delete()
    .where(holds.c.call.in_(sa.bindparam("calls", expanding=True)))
    .returning(holds.c.account, holds.c.day, holds.c.call)
)
_END_LEASES = leases.delete().where(leases.c.call.in_(sa.bindparam("calls", expanding=True)))
_LEASE = leases.insert().values(expires=_NOW + sa.bindparam("seconds", type_=Number))
# One statement, so that a call that settles meanwhile is in exactly one of the sums.
_BALANCE = sa.select(
    _sum(spent, spent.c.amount).scalar_subquery(),
    _sum(estimated, estimated.c.amount).scalar_subquery(),
    _sum_of_holds(holds.c.amount, 0).scalar_subquery(),
    _sum_of_holds(0, sa.func.coalesce(leases.c.estimate, holds.c.amount)).scalar_subquery(),
)


class Limit(NamedTuple):
    dollars: float
    period: Period | None = None  # of the calendar, in UTC. None never starts again.


class Balance(NamedTuple):
    spent: float
    held: float
    estimated: float  # the part of `spent` for which no usage was reported


class Charge(NamedTuple):
    dollars: float
    estimated: bool = False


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
    settled, guessed, held, lapsed = map(int, amounts)
    return Balance((settled + lapsed) / _UNITS, held / _UNITS, (guessed + lapsed) / _UNITS)


def lock(db: sa.Connection, accounts: Iterable[str]) -> None:
    """Until the commit, no other server takes a hold on these accounts."""
    lock_owners(db, (f"\n{account}" for account in accounts))  # no owner's name has a newline


def hold(db: sa.Connection, call: str, accounts: Sequence[str], dollars: float) -> None:
    row = {"call": call, "day": _today(), "amount": round(dollars * _UNITS)}
    db.execute(_HOLD, [{"account": account, **row} for account in accounts])


def lease(db: sa.Connection, estimates: Mapping[str, float], seconds: int) -> None:
    """Keeps these calls' holds for some seconds more. After that, each counts at its estimate."""
    db.execute(_END_LEASES, {"calls": list(estimates)})
    rows = [{"call": call, "estimate": round(e * _UNITS)} for call, e in estimates.items()]
    db.execute(_LEASE, [{**row, "seconds": seconds} for row in rows])


def settle(db: sa.Connection, charges: Mapping[str, Charge]) -> None:
    """Turns the calls' holds into what they cost. Doing it twice changes nothing."""
    calls = {"calls": list(charges)}
    released = db.execute(_RELEASE, calls).all()
    db.execute(_END_LEASES, calls)
    for table in (spent, estimated):
        sums: Counter[tuple[str, date]] = Counter()
        for account, day, call in released:
            if table is spent or charges[call].estimated:
                sums[account, day] += round(charges[call].dollars * _UNITS)
        ordered = sorted(sums.items())  # against deadlocks
        rows = [{"account": account, "day": day, "amount": sum} for (account, day), sum in ordered]
        upsert(db, table, rows, adding=("amount",))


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
