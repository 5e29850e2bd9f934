"""Spending limits: hold the most that a call can cost before it, and settle after it."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import sqlalchemy as sa

from fanfold.archive import spending
from fanfold.archive.database import Archive
from fanfold.archive.optional_tables import OptionalTables
from fanfold.archive.spending import Balance, Limit
from fanfold.concurrency import BackgroundWorker
from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.errors import ArchiveError
from fanfold.phrases import dollars
from fanfold.settings import Settings


class Spending:
    def __init__(self, archive: Archive, worker: BackgroundWorker) -> None:
        self.accounts_of: Callable[[str], Sequence[Account]] = lambda owner: ()
        self._store = OptionalTables(archive, spending.metadata)
        self._worker = worker
        self._this_run = f"program {secrets.token_hex(16)}"
        self._unsettled: dict[str, float] = {}
        # Calls queue here and not in the database, where each would keep a connection.
        self._lock = threading.Lock()

    def accounts(self, owner: str, settings: Settings) -> list[Account]:
        accounts = list(self.accounts_of(owner))
        if settings.spend_limit is not None:
            period = settings.spend_period
            limit = Limit(settings.spend_limit, period)
            name = "this fanfold (spend_limit)"
            accounts.append(Account("spend_limit" if period else self._this_run, name, limit))
        return accounts

    def reserve(self, accounts: Sequence[Account], most: float | None, model: str) -> str:
        """Hold `most` dollars on every account or on none. None means that the price is unknown."""
        call, ids = secrets.token_hex(16), [account.id for account in accounts]
        try:
            with self._lock:
                self._settle_waiting()
                with self._store.writing() as db:
                    _check(db, accounts, most, model)
                    spending.hold(db, call, ids, most or 0.0)
        except ArchiveError as error:
            text = "spending can't be checked while the database is unavailable. Try again soon."
            raise SpendingRefused(text, status=503) from error
        return call

    def settle(self, call: str, cost: float) -> None:
        """It never waits. Until it is written, the hold counts."""
        self._unsettled[call] = cost
        self._worker.add("settle", self.flush, within=0.02)  # other servers still see the hold

    def flush(self) -> None:
        with self._lock, suppress(ArchiveError):  # the next call tries again
            self._settle_waiting()

    def _settle_waiting(self) -> None:
        if costs := self._unsettled.copy():
            with self._store.writing() as db:
                spending.settle(db, costs)
            for call in costs:
                del self._unsettled[call]


def describe(limit: Limit) -> str:
    return dollars(limit.dollars) + (f" a {limit.period}" if limit.period else "")


def _check(db: sa.Connection, accounts: Sequence[Account], most: float | None, model: str) -> None:
    stored = spending.read_limits(db, [account.id for account in accounts])
    limits = {a: limit for a in accounts if (limit := a.limit or stored.get(a.id))}
    if not limits:
        return
    spending.lock(db, (account.id for account in limits))
    balances: list[tuple[float, str, Balance]] = []
    for account, limit in limits.items():
        balance = spending.read_balance(db, account.id, limit.period)
        name = f"the spending limit of {account.name}, {describe(limit)}"
        balances.append((round(limit.dollars - sum(balance), 9), name, balance))
    left, name, balance = min(balances)
    if most is None:
        raise SpendingRefused(
            f"the price of the model {model[:100]!r} is unknown, so it can't be called under "
            f"{name}. Set its input_price and output_price under [models] in the settings."
        )
    if most and round(most, 9) > left:
        held = f" and {dollars(balance.held)} is held for calls under way" if balance.held else ""
        raise SpendingRefused(
            f"this call could cost {dollars(most)}, which would pass {name}: "
            f"{dollars(balance.spent)} is spent{held}.",
            left,
        )
