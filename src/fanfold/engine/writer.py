"""The engine's way to the archive. Writes wait here, off the request path; only folds don't."""

import logging
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive import activity
from fanfold.archive.database import Archive
from fanfold.archive.histories import (
    BULK_MESSAGES,
    is_side_call,
    precompressed,
    save_history,
    stored_length,
)
from fanfold.archive.migrations import migrate
from fanfold.archive.records import HistoryRecord, ModelLimits
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import conversations
from fanfold.concurrency import with_pauses
from fanfold.costs.bills import Bill, save_bills
from fanfold.engine.conversations import LiveConversation
from fanfold.errors import ArchiveError, DiskFullError
from fanfold.events import Event
from fanfold.identity.history import History

T = TypeVar("T")

log = logging.getLogger("fanfold")

BACKOFF = 15.0  # seconds for which requests leave a failing archive alone
_MOST_WAITING = 2_000
_MOST_REWRITES = 100
_DUE = sa.select(conversations.c.due).filter_by(id=sa.bindparam("conversation"))


@dataclass
class _Waiting:
    """A history takes the place of one that it extends. One that was rewritten is kept too."""

    records: list[Callable[[], HistoryRecord]] = field(default_factory=list)
    history: History | None = None  # the last one's
    arrivals: list[tuple[int, int]] = field(default_factory=list)  # its lengths, with their times
    calls: list[Callable[[], Bill]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    model: ModelLimits | None = None


def still_stored(db: sa.Connection, live: LiveConversation | None) -> str | None:
    """A conversation's id, unless another program has deleted it meanwhile."""
    if not (live and live.id):
        return None
    found: str | None = db.scalar(sa.select(conversations.c.id).filter_by(id=live.id))
    return found


def _with_due(db: sa.Connection, conversation: str | None, bills: list[Bill]) -> list[Bill]:
    """Calls that don't say at what size a fold was due take their conversation's."""
    if not conversation or all(bill.call.due for bill in bills):
        return bills
    due = db.scalar(_DUE, {"conversation": conversation})
    return [bill._replace(call=replace(bill.call, due=bill.call.due or due)) for bill in bills]


class ArchiveWriter:
    """A write-behind queue in front of the archive, with a backoff for when that fails."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._migrated = False
        self._written = False
        self._changes = 0
        self._waiting: dict[LiveConversation | None, _Waiting] = {}
        self._lock = threading.RLock()  # the garbage collector may close a stream inside it
        self._flushing = threading.Lock()
        self._failed_at: float | None = None
        self._stored_at: weakref.WeakKeyDictionary[LiveConversation, float] = (
            weakref.WeakKeyDictionary()
        )

    @property
    def revision(self) -> int | None:
        """Changes whenever folds or notes do. None if other programs may change them too."""
        return self._changes if self.archive.in_memory else None

    @property
    def is_blank(self) -> bool:
        """Whether the archive is known to hold nothing."""
        return self.archive.in_memory and not (self._written or self._changes)

    def add(
        self,
        live: LiveConversation | None,
        record: Callable[[], HistoryRecord] | None = None,
        history: History | None = None,
        *,
        call: Callable[[], Bill] | None = None,
        event: Event | None = None,
        model: ModelLimits | None = None,
    ) -> None:
        """Queues records. They come as functions, so that making them costs the request nothing."""
        if live and live.erased:  # a reply that ends after a deletion must not undo it
            return
        with self._lock:
            waiting = self._waiting.get(live) or self._waiting.setdefault(live, _Waiting())
            if live and record and history:
                self._queue(waiting, record, history, latest=history is live.history)
            waiting.calls += [call] if call else []
            waiting.events += [event] if event else []
            waiting.model = model or waiting.model
            del waiting.calls[:-_MOST_WAITING]

    def _queue(
        self, waiting: _Waiting, record: Callable[[], HistoryRecord], history: History, latest: bool
    ) -> None:
        earlier = waiting.history
        if earlier and history.extends(earlier):
            waiting.records.pop()
        elif earlier and not latest:
            return  # its request was overtaken
        else:
            waiting.arrivals = []
        if not waiting.arrivals or waiting.arrivals[-1][0] < len(history):
            waiting.arrivals.append((len(history), int(time.time())))
        waiting.records.append(record)
        waiting.history = history
        # With an archive in memory, the caller's own program has what it took out.
        del waiting.records[: -1 if self.archive.in_memory else -_MOST_REWRITES]

    def drop(self, live: LiveConversation) -> None:
        """Forgets what an evicted conversation has waiting, if no archive will take it."""
        if self.archive.in_memory or self._failed_at is not None:
            with self._lock:
                self._waiting.pop(live, None)

    def flush(self, only: LiveConversation | None = None) -> None:
        with self._flushing:
            with self._lock:
                chosen = [live for live in self._waiting if only is None or live is only]
                taken = {live: self._waiting.pop(live) for live in chosen}
            try:
                self._write(taken)
            except ArchiveError:
                self._put_back(taken)
                raise

    def flush_if_room(self, only: LiveConversation | None = None) -> None:
        """Flushes before a read or a deletion, which a full disk must not stop."""
        with suppress(DiskFullError):
            self.flush(only)

    def note_deletion(self) -> None:
        """Notes that folds and notes have gone."""
        self._changes += 1
        self.wake()  # there may be room again

    def save_in_background(
        self, live: LiveConversation, make: Callable[[], HistoryRecord], history: History
    ) -> None:
        """Starts to store a history on another core, if much of it is new.

        The compressing is done first and here, since it would only get the GIL in turns.
        """
        length = len(history)
        if length <= BULK_MESSAGES or self.archive.in_memory or self._failed_at is not None:
            return
        record = make()
        known = self.try_read(lambda db: stored_length(db, record.links))
        if known is not None and length - known > BULK_MESSAGES:
            packed = precompressed(record, with_pauses(known, len(record.items)))
            self.add(live, lambda: packed, history)
            flush = partial(self.flush, live)
            threading.Thread(target=self.try_run, args=[flush], name="fanfold-save").start()

    def transaction(self, write: Callable[[sa.Connection], T]) -> T:
        """A transaction that adds or removes folds or notes."""
        try:
            with self.archive.writing() as db:
                return write(db)
        finally:
            self._changes += 1

    def read(self, read: Callable[[sa.Connection], T]) -> T:
        with self.archive.reading() as db:
            return read(db)

    def try_read(self, read: Callable[[sa.Connection], T]) -> T | None:
        """A read that a request can do without. None if the archive fails."""
        return self.try_run(lambda: self.read(read), writes=False)

    def try_run(self, work: Callable[[], T], writes: bool = True) -> T | None:
        """Work that a request can do without. None if the archive fails, which is logged once."""
        failed_at = self._failed_at
        if writes and failed_at is not None and time.monotonic() - failed_at < BACKOFF:
            return None
        try:
            result = work()
        except ArchiveError as error:
            if self._failed_at is None:
                log.warning("%s. Until it works again, folds are kept in memory only.", error)
            if writes or self._failed_at is None:
                self._failed_at = time.monotonic()
            return None
        if writes:
            self._failed_at = None
        return result

    def wake(self) -> None:
        """Ends the backoff, since the archive was just seen to work."""
        if self._failed_at is not None:
            self._failed_at = time.monotonic() - BACKOFF

    def _write(self, taken: dict[LiveConversation | None, _Waiting]) -> None:
        records, calls = {}, {}
        taken = {live: w for live, w in taken.items() if not (live and live.erased)}
        for live, waiting in list(taken.items()):
            try:
                calls[live] = [call() for call in waiting.calls]
                if live and waiting.records:
                    *earlier, last = (make() for make in waiting.records)
                    records[live] = [*earlier, replace(last, arrivals=waiting.arrivals)]
            except Exception:
                if len(taken) == 1:
                    raise  # a fold must not be committed without its originals
                log.exception("One conversation's records could not be made.")
                del taken[live]
        if not taken:
            return
        self._written = True
        if not self._migrated:
            migrate(self.archive)
            self._migrated = True
        with self.archive.writing() as db:
            lock_owners(db, [live.owner for live in records])
            stored = {
                live: conversation
                for live, histories in records.items()
                if (conversation := self._store(db, live, histories))
            }
            for live, waiting in taken.items():
                conversation = (live and stored.get(live)) or still_stored(db, live)
                save_bills(db, conversation, _with_due(db, conversation, calls[live]))
                if conversation:
                    activity.save_events(db, conversation, waiting.events)
            activity.save_model_limits(
                db, filter(None, (waiting.model for waiting in taken.values()))
            )
        for live, conversation in stored.items():
            last = records[live][-1]
            live.note_stored(conversation, last.links[-1])
            self._stored_at[live] = last.at

    def _store(
        self, db: sa.Connection, live: LiveConversation, records: list[HistoryRecord]
    ) -> str | None:
        """Stores histories. Returns their conversation, or None if there is none to keep."""
        conversation, head = live.id, live.stored_head
        if self._deleted_since(db, live, records[-1]):
            return None
        if not (conversation or live.named) and is_side_call(db, records[-1]):
            return None
        for record in records:
            rewritten = conversation and record.identity and record.identity.rewrites
            revises = (conversation, head) if conversation and rewritten else None
            record = replace(record, revises=revises, new_id=live.announced.expected)
            conversation, head = save_history(db, record), record.links[-1]
        return conversation

    def _deleted_since(
        self, db: sa.Connection, live: LiveConversation, record: HistoryRecord
    ) -> bool:
        """Whether another program deleted this request's history while its reply was under way."""
        return self._stored_at.get(live) == record.at and not still_stored(db, live)

    def _put_back(self, taken: dict[LiveConversation | None, _Waiting]) -> None:
        with self._lock:
            for live, earlier in taken.items():
                later = self._waiting.setdefault(live, earlier)
                if later is not earlier:
                    if not later.records:
                        later.records, later.history = earlier.records, earlier.history
                        later.arrivals = earlier.arrivals
                    later.calls[:0] = earlier.calls
                    later.events[:0] = earlier.events
