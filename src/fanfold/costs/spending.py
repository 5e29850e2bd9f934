"""Spending limits: hold the most that a call can cost before it, and settle after it."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import sqlalchemy as sa

from fanfold.archive import spending
from fanfold.archive.database import Archive
from fanfold.archive.optional_tables import OptionalTables
from fanfold.archive.spending import Balance, Charge, Limit
from fanfold.concurrency import BackgroundWorker
from fanfold.costs.accounts import Account, SpendingRefused
from fanfold.costs.ceilings import Ceiling
from fanfold.errors import ArchiveError
from fanfold.phrases import dollars
from fanfold.settings import Settings

RENEW_EVERY = 2.0  # seconds
LEASE = 20  # seconds after which the server of a hold that was not renewed is taken for dead


class Spending:
    """One program's holds. It renews their leases for as long as their calls last."""

    def __init__(self, archive: Archive, worker: BackgroundWorker) -> None:
        self.accounts_of: Callable[[str], Sequence[Account]] = lambda owner: ()
        self._store = OptionalTables(archive, spending.metadata)
        self._worker = worker
        self._this_run = f"program {secrets.token_hex(16)}"
        self._unsettled: dict[str, Charge] = {}
        self._under_way: dict[str, Ceiling | None] = {}
        self._renewing = self._closed = False
        self._renewed = 0.0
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

    def reserve(self, accounts: Sequence[Account], ceiling: Ceiling | None, model: str) -> str:
        """Holds a call's cost on every account or on none. It has no ceiling if it has no price."""
        most = ceiling.cost() if ceiling else None
        call, ids = secrets.token_hex(16), [account.id for account in accounts]
        try:
            with self._lock:
                self._settle_waiting()
                if time.monotonic() - self._renewed > LEASE / 2:  # as after an outage
                    self._renew()
                with self._store.writing() as db:
                    _check(db, accounts, most, model)
                    spending.hold(db, call, ids, most or 0.0)
                    _lease(db, {call: ceiling})
                self._under_way[call] = ceiling
                if not self._renewing:
                    self._renewing = True
                    threading.Thread(target=self._keep, name="fanfold-leases", daemon=True).start()
        except ArchiveError as error:
            text = "spending can't be checked while the database is unavailable. Try again soon."
            raise SpendingRefused(text, status=503) from error
        return call

    def settle(self, call: str, charge: Charge) -> None:
        """It never waits. Until it is written, the hold counts."""
        self._unsettled[call] = charge
        self._worker.add("settle", self.flush, within=0.02)  # other servers still see the hold

    def flush(self) -> None:
        with self._lock, suppress(ArchiveError):  # the next call tries again
            self._settle_waiting()

    def close(self) -> None:
        self.flush()
        self._closed = True

    def _settle_waiting(self) -> None:
        if charges := self._unsettled.copy():
            with self._store.writing() as db:
                spending.settle(db, charges)
            for call in charges:
                del self._unsettled[call], self._under_way[call]

    def _keep(self) -> None:
        """Renews the leases until no call is under way."""
        while True:
            time.sleep(RENEW_EVERY)
            with self._lock, suppress(ArchiveError):
                if self._closed or not self._under_way:
                    self._renewing = False
                    return
                self._settle_waiting()
                self._renew()

    def _renew(self) -> None:
        if self._under_way:
            with self._store.writing() as db:
                _lease(db, self._under_way)
        self._renewed = time.monotonic()


def describe(limit: Limit) -> str:
    return dollars(limit.dollars) + (f" a {limit.period}" if limit.period else "")


def _lease(db: sa.Connection, calls: dict[str, Ceiling | None]) -> None:
    """Stores with each lease what its call has cost if this program dies before the next."""
    costs = {call: ceiling.cost(RENEW_EVERY) if ceiling else 0 for call, ceiling in calls.items()}
    spending.lease(db, costs, LEASE)


def _check(db: sa.Connection, accounts: Sequence[Account], most: float | None, model: str) -> None:
    stored = spending.read_limits(db, [account.id for account in accounts])
    limits = {a: limit for a in accounts if (limit := a.limit or stored.get(a.id))}
    if not limits:
        return
    spending.lock(db, (account.id for account in limits))
    balances: list[tuple[float, float, str, Balance]] = []
    for account, limit in limits.items():
        balance = spending.read_balance(db, account.id, limit.period)
        name = f"the spending limit of {account.name}, {describe(limit)}"
        unspent = round(limit.dollars - balance.spent, 9)
        balances.append((round(unspent - balance.held, 9), unspent, name, balance))
    left, _, name, balance = min(balances)
    if most is None:
        raise SpendingRefused(
            f"the price of the model {model[:100]!r} is unknown, so it can't be called under "
            f"{name}. Set its input_price and output_price under [models] in the settings."
        )
    if most and round(most, 9) > left:
        tightest = min(balances, key=lambda each: each[1])
        if not (temporary := round(most, 9) <= (unspent := tightest[1])):
            _, _, name, balance = tightest  # the limit that waiting won't get past
        held = f" and {dollars(balance.held)} is held for calls under way" if balance.held else ""
        raise SpendingRefused(
            f"this call could cost {dollars(most)}, which would pass {name}: "
            f"{dollars(balance.spent, balance.estimated)} is spent{held}.",
            left,
            unspent,
            temporary,
        )
