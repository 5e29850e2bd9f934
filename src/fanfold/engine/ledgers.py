"""Keeps the ledgers of busy conversations read up to date, so that a fold has little left to do."""

import threading
import time
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.archive.records import Identity
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import FoldSpec, FoldText, FoldWriter
from fanfold.identity.history import History
from fanfold.identity.rewrites import stable_length, volatile_depth
from fanfold.items import Item

MOST_LEDGERS = 64  # each takes more memory than the history that it has read
IDLE = 300.0  # seconds, after which one may be evicted


class LedgerSlot:
    """Holds one conversation's ledger, which is made when it is first needed."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._ledger: Ledger | None = None
        self._read: tuple[bytes, int] = b"", 0  # the link and length of what it has read

    def writer(self, history: History) -> FoldWriter:
        return _LockedLedger(self, history)

    def ledger(self, history: History, length: int) -> Ledger:
        """A ledger that has read nothing but a start of these messages. Hold `lock`."""
        link, read = self._read
        if not (ledger := self._ledger) or read > length or not history.starts_with(link, read):
            ledger = self._ledger = Ledger()
        self._read = history.links[length - 1], length
        return ledger

    def clear(self) -> None:
        """Frees the ledger. The next fold reads the originals again."""
        self._ledger = None


class _LockedLedger(NamedTuple):
    slot: LedgerSlot
    history: History

    def observe(self, items: Sequence[Item]) -> None:
        with self.slot.lock:
            self.slot.ledger(self.history, len(items)).observe(items)

    def write(self, items: Sequence[Item], spec: FoldSpec) -> FoldText:
        with self.slot.lock:
            return self.slot.ledger(self.history, len(items)).write(items, spec)


class LedgerCache:
    """Chooses the ledgers that read ahead. Only the background worker uses it.

    One in use is never evicted: in a crowd, each would be read anew at every request.
    """

    def __init__(self) -> None:
        self._used: weakref.WeakKeyDictionary[LedgerSlot, float] = weakref.WeakKeyDictionary()

    def prefetch(self, slot: LedgerSlot, history: History, identity: Identity) -> None:
        if slot not in self._used and not self._make_room():
            slot.clear()
            return
        self._used[slot] = time.monotonic()
        # After reading an end that then changes, the ledger would have to start over.
        stable = stable_length(history.items) - volatile_depth(identity.rewrites, len(history))
        if stable > 0:
            slot.writer(history).observe(history.items[:stable])

    def _make_room(self) -> bool:
        if len(used := dict(self._used)) < MOST_LEDGERS:
            return True
        idlest = min(used, key=used.__getitem__)
        if idle := time.monotonic() - used[idlest] >= IDLE:
            del self._used[idlest]
            idlest.clear()
        return idle
