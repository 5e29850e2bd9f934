"""What calls used and cost, and what folding saved. Every figure in dollars is an estimate."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from fanfold.archive.activity import PERIOD, SUMMED, TOKENS
from fanfold.archive.database import Archive
from fanfold.archive.statements import batches
from fanfold.archive.tables import calls, tallies
from fanfold.models import price_list
from fanfold.models.prices import Cost, is_local
from fanfold.phrases import dollars
from fanfold.settings import Settings

K = TypeVar("K")

BASELINE = "a client that compacts by itself at the window or its own limit"
_DAY = 86_400


class Totals(msgspec.Struct, frozen=True):
    """Dollars are None where no call has a price, and all of them with `cost_tracking` off."""

    calls: int = 0
    input: int = 0  # whole prompts, cached tokens included
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    unpriced: int = 0  # calls that the dollars leave out because their price is unknown
    subscription: int = 0  # and because a subscription covers them
    estimated: int = 0  # calls that reported no final usage, and count at an upper estimate
    cost: float | None = None
    by_kind: Cost | None = None
    saved: float | None = None  # against the baseline, net of summaries and cache rewrites
    saved_tokens: int = 0  # prompt tokens, likewise

    @property
    def fresh(self) -> int:
        """The prompt tokens that were neither read from the cache nor written to it."""
        return max(0, self.input - self.cache_read - self.cache_write)

    @property
    def cost_text(self) -> str:
        """Such as `$1.20`, `~$1.20` (partly estimated), `unknown`, or `$1.20 + subscription`."""
        parts = [] if self.cost is None else [dollars(self.cost, self.estimated)]
        parts += ["unknown"] * bool(self.unpriced) + ["subscription"] * bool(self.subscription)
        return " + ".join(parts)

    @property
    def saved_text(self) -> str:
        """In dollars where every call was paid by the token, else in tokens."""
        if self.saved is None or not self.cost or self.unpriced or self.subscription:
            return f"{self.saved_tokens:,} tokens"
        return dollars(self.saved)


class UsageReport(msgspec.Struct, frozen=True):
    total: Totals
    summaries: Totals  # the part of the total that went on narratives
    by_model: dict[str, Totals]  # the dearest first
    by_day: dict[date, dict[str, Totals]]  # local days, oldest first, each by model
    daily: dict[date, Totals]  # the same days, with all models together


def report(
    archive: Archive, settings: Settings, owner: str, id: str | None, since: float
) -> UsageReport:
    """The usage of one conversation or of all, from a moment on. Stale prices get refreshed."""
    which = {"owner": owner} if id is None else {"conversation_id": id}

    def sums(table: sa.Table, *when: sa.ColumnElement[bool]) -> sa.Select[Any]:
        c = table.c
        day = (sa.cast(c.at, sa.BigInteger) + time.localtime().tm_gmtoff) // _DAY
        chosen = (c[name] == value for name, value in which.items())
        return _sums(table, day.label("day"), c.model, c.purpose, c.local).where(*chosen, *when)

    whole = math.ceil(since / PERIOD) * PERIOD  # calls before this are in part of a period
    queries = (
        sums(calls, calls.c.at >= since, calls.c.at < whole),
        sums(tallies, tallies.c.at >= whole),
    )
    with archive.reading() as db:
        rows = [row for query in queries for row in db.execute(query)]
    paid = (row.model for row in rows if not (row.subscription or is_local(row.model, row.local)))
    if not archive.in_memory:  # a bare library writes nothing and calls nobody
        price_list.refresh_in_background(settings, paid)

    def by_model(rows: Iterable[Any]) -> dict[str, Totals]:
        totals = [(m, total(part)) for m, part in _grouped(rows, lambda row: row.model).items()]
        return dict(sorted(totals, key=lambda pair: (-(pair[1].cost or 0), -pair[1].input)))

    def total(rows: Sequence[Any]) -> Totals:
        return _total(rows, settings.cost_tracking)

    days = _grouped(rows, lambda row: date(1970, 1, 1) + timedelta(row.day))
    return UsageReport(
        total(rows),
        total([row for row in rows if row.purpose == "summary"]),
        by_model(rows),
        {day: by_model(days[day]) for day in sorted(days)},
        {day: total(days[day]) for day in sorted(days)},
    )


def by_conversation(archive: Archive, settings: Settings, ids: Sequence[str]) -> dict[str, Totals]:
    """The totals of each of these conversations, which are given by their whole ids."""
    key = tallies.c.conversation_id
    sums = _sums(tallies, key, tallies.c.purpose)
    with archive.reading() as db:
        rows = [row for batch in batches(ids) for row in db.execute(sums.where(key.in_(batch)))]
    found = _grouped(rows, lambda row: row.conversation_id)
    return {id: _total(found.get(id, ()), settings.cost_tracking) for id in ids}


def _sums(table: sa.Table, *keys: sa.ColumnElement[Any]) -> sa.Select[Any]:
    c, count, total = table.c, sa.func.count, sa.func.sum
    counts = (count(), count(c.input_cost)) if table is calls else (total(c.calls), total(c.priced))
    sums = dict(zip(("calls", "priced"), counts, strict=True)) | {n: total(c[n]) for n in SUMMED}
    # PostgreSQL would give sums of big integers as decimals.
    typed = (
        sa.cast(value, sa.Double if name.endswith("_cost") else sa.BigInteger).label(name)
        for name, value in sums.items()
    )
    return sa.select(*keys, c.subscription, *typed).group_by(
        *(k.name for k in keys), c.subscription
    )


def _grouped(rows: Iterable[Any], key: Callable[[Any], K]) -> dict[K, list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _total(rows: Sequence[Any], with_costs: bool) -> Totals:
    counts: dict[str, Any] = {k: sum(getattr(row, k) for row in rows) for k in ("calls", *TOKENS)}
    if not with_costs:
        return Totals(**counts)
    metered = [row for row in rows if not row.subscription]
    priced = [row for row in metered if row.priced]
    cost = Cost(**{k: sum(getattr(row, f"{k}_cost") for row in priced) for k in TOKENS})
    return Totals(
        **counts,
        unpriced=sum(row.calls - row.priced for row in metered),
        subscription=sum(row.calls for row in rows if row.subscription),
        estimated=sum(row.calls for row in priced if row.purpose == "estimate"),
        cost=cost.total if priced else None,
        by_kind=cost if priced else None,
        saved=sum(row.baseline_cost or 0 for row in priced) - cost.total if priced else None,
        saved_tokens=sum(row.baseline for row in rows) - counts["input"],
    )
