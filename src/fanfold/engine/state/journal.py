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
from fanfold.archive.filing import MANY, file_history, is_side_call, packed_ahead, stored_length
from fanfold.archive.migrations import migrate
from fanfold.archive.records import Filing, Route
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import conversations
from fanfold.engine.costs.bills import Bill, save_bills
from fanfold.engine.state.history import History
from fanfold.engine.state.pauses import with_pauses
from fanfold.engine.state.threads import Thread
from fanfold.errors import ArchiveError, DiskFullError
from fanfold.events import Event

T = TypeVar("T")

log = logging.getLogger("fanfold")

REST = 15.0  # seconds for which requests leave a failing archive alone
_MOST_WAITING = 2_000
_MOST_REWRITES = 100


@dataclass
class _Waiting:
    """A history takes the place of one that it extends. One that was rewritten is kept too."""

    filings: list[Callable[[], Filing]] = field(default_factory=list)
    history: History | None = None  # the last one's
    calls: list[Callable[[], Bill]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    route: Route | None = None


def still_stored(db: sa.Connection, thread: Thread | None) -> str | None:
    """A thread's conversation, unless another program has deleted it meanwhile."""
    if not (thread and thread.conversation):
        return None
    found: str | None = db.scalar(sa.select(conversations.c.id).filter_by(id=thread.conversation))
    return found


class Journal:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._migrated = False
        self._written = False
        self._changes = 0
        self._waiting: dict[Thread | None, _Waiting] = {}
        self._lock = threading.RLock()  # the garbage collector may close a stream inside it
        self._flushing = threading.Lock()
        self._failed_at: float | None = None
        self._filed_at: weakref.WeakKeyDictionary[Thread, float] = weakref.WeakKeyDictionary()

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
        thread: Thread | None,
        filing: Callable[[], Filing] | None = None,
        history: History | None = None,
        *,
        call: Callable[[], Bill] | None = None,
        event: Event | None = None,
        route: Route | None = None,
    ) -> None:
        """Records come as functions, so that making them costs the request nothing."""
        if thread and thread.erased:  # a reply that ends after a deletion must not undo it
            return
        with self._lock:
            waiting = self._waiting.setdefault(thread, _Waiting())
            if thread and filing and history:
                self._queue(waiting, filing, history, latest=history is thread.history)
            waiting.calls += [call] if call else []
            waiting.events += [event] if event else []
            waiting.route = route or waiting.route
            del waiting.calls[:-_MOST_WAITING]

    def _queue(
        self, waiting: _Waiting, filing: Callable[[], Filing], history: History, latest: bool
    ) -> None:
        earlier = waiting.history
        if earlier and history.extends(earlier):
            waiting.filings.pop()
        elif earlier and not latest:
            return  # its request was overtaken
        waiting.filings.append(filing)
        waiting.history = history
        # With an archive in memory, the caller's own program has what it took out.
        del waiting.filings[: -1 if self.archive.in_memory else -_MOST_REWRITES]

    def drop(self, thread: Thread) -> None:
        """An evicted thread must not live on here for want of an archive to take it."""
        if self.archive.in_memory or self._failed_at is not None:
            with self._lock:
                self._waiting.pop(thread, None)

    def flush(self, only: Thread | None = None) -> None:
        with self._flushing:
            with self._lock:
                threads = [t for t in self._waiting if only is None or t is only]
                taken = {thread: self._waiting.pop(thread) for thread in threads}
            try:
                self._write(taken)
            except ArchiveError:
                self._put_back(taken)
                raise

    def flush_if_room(self, only: Thread | None = None) -> None:
        """Before reading or deleting, which a full disk must not stop."""
        with suppress(DiskFullError):
            self.flush(only)

    def note_deletion(self) -> None:
        """Folds and notes have gone."""
        self._changes += 1
        self.wake()  # there may be room again

    def file_meanwhile(self, thread: Thread, make: Callable[[], Filing], history: History) -> None:
        """If much of a history is new, the database takes it in on another core.

        The compressing is done first and here, since it would only get the interpreter in turns.
        """
        length = len(history)
        if length <= MANY or self.archive.in_memory or self._failed_at is not None:
            return
        filing = make()
        known = self.consult(lambda db: stored_length(db, filing.links))
        if known is not None and length - known > MANY:
            packed = packed_ahead(filing, with_pauses(known, len(filing.items)))
            self.add(thread, lambda: packed, history)
            flush = partial(self.flush, thread)
            threading.Thread(target=self.attempt, args=[flush], name="fanfold-filing").start()

    def change(self, write: Callable[[sa.Connection], T]) -> T:
        """A transaction that adds or removes folds or notes."""
        try:
            with self.archive.writing() as db:
                return write(db)
        finally:
            self._changes += 1

    def read(self, read: Callable[[sa.Connection], T]) -> T:
        with self.archive.reading() as db:
            return read(db)

    def consult(self, read: Callable[[sa.Connection], T]) -> T | None:
        """A read that a request can do without. None if the archive fails."""
        return self.attempt(lambda: self.read(read), writes=False)

    def attempt(self, work: Callable[[], T], writes: bool = True) -> T | None:
        """Work that a request can do without. None if the archive fails, which is logged once."""
        failed_at = self._failed_at
        if writes and failed_at is not None and time.monotonic() - failed_at < REST:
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
        """The archive was just seen to work, so there is no need to wait out the rest."""
        if self._failed_at is not None:
            self._failed_at = time.monotonic() - REST

    def _write(self, taken: dict[Thread | None, _Waiting]) -> None:
        filings, calls = {}, {}
        taken = {thread: w for thread, w in taken.items() if not (thread and thread.erased)}
        for thread, waiting in list(taken.items()):
            try:
                calls[thread] = [call() for call in waiting.calls]
                if thread and waiting.filings:
                    filings[thread] = [make() for make in waiting.filings]
            except Exception:
                if len(taken) == 1:
                    raise  # a fold must not be committed without its originals
                log.exception("One conversation's records could not be made.")
                del taken[thread]
        if not taken:
            return
        self._written = True
        if not self._migrated:
            migrate(self.archive)
            self._migrated = True
        with self.archive.writing() as db:
            lock_owners(db, [thread.owner for thread in filings])
            filed = {
                thread: conversation
                for thread, histories in filings.items()
                if (conversation := self._file(db, thread, histories))
            }
            for thread, waiting in taken.items():
                conversation = (thread and filed.get(thread)) or still_stored(db, thread)
                save_bills(db, conversation, calls[thread])
                if conversation:
                    activity.save_events(db, conversation, waiting.events)
            activity.save_routes(db, filter(None, (waiting.route for waiting in taken.values())))
        for thread, conversation in filed.items():
            last = filings[thread][-1]
            thread.conversation, thread.filed = conversation, last.links[-1]
            self._filed_at[thread] = last.at

    def _file(self, db: sa.Connection, thread: Thread, filings: list[Filing]) -> str | None:
        """None if nothing is to be stored."""
        conversation, head = thread.conversation, thread.filed
        if self._deleted_since(db, thread, filings[-1]):
            return None
        if not (conversation or thread.named) and is_side_call(db, filings[-1]):
            return None
        for filing in filings:
            rewritten = conversation and filing.identity and filing.identity.rewrites
            revises = (conversation, head) if conversation and rewritten else None
            conversation, head = (
                file_history(db, replace(filing, revises=revises)),
                filing.links[-1],
            )
        return conversation

    def _deleted_since(self, db: sa.Connection, thread: Thread, filing: Filing) -> bool:
        """Whether another program deleted this request's history while its reply was under way."""
        return self._filed_at.get(thread) == filing.at and not still_stored(db, thread)

    def _put_back(self, taken: dict[Thread | None, _Waiting]) -> None:
        with self._lock:
            for thread, earlier in taken.items():
                later = self._waiting.setdefault(thread, earlier)
                if later is not earlier:
                    if not later.filings:
                        later.filings, later.history = earlier.filings, earlier.history
                    later.calls[:0] = earlier.calls
                    later.events[:0] = earlier.events
