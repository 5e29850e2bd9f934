"""Stores and announces what happens to one request."""

import time
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.folds import save_fold, save_note, save_recalled
from fanfold.archive.records import HistoryRecord, ModelLimits, Note, Purpose
from fanfold.engine import records
from fanfold.engine.conversations import LiveConversation
from fanfold.engine.lookup import UNSAVED
from fanfold.engine.orders import Recalled
from fanfold.engine.services import Services
from fanfold.engine.snapshot import Snapshot
from fanfold.engine.writer import still_stored
from fanfold.events import Event, Usage
from fanfold.folding.types import Fold, Narrative
from fanfold.identity.history import History

T = TypeVar("T")


class Recorder:
    """Writes for one request, and for any summary that outlives it.

    Folds and narratives are committed at once. All else waits in the write-behind queue.
    """

    def __init__(
        self,
        services: Services,
        live: LiveConversation,
        model: ModelLimits,
        listener: Callable[[Event], object] | None,
    ) -> None:
        self.live = live
        self.events: list[Event] = []
        self._services, self._model, self._listener = services, model, listener

    def save_history(self, record: Callable[[], HistoryRecord], history: History) -> None:
        self._services.writer.add(self.live, record, history, model=self._model)
        self._services.write_soon()

    def bill(self, snapshot: Snapshot, usage: Usage | None, purpose: Purpose) -> None:
        """Queues the call that answered a request, and what it showed of the model."""
        call = records.call(snapshot, usage, snapshot.request.model, purpose) if usage else None
        self._services.writer.add(self.live, call=call, model=self._model)
        self._services.write_soon()

    def bill_summary(self, snapshot: Snapshot, usage: Usage, model: str, local: bool) -> None:
        call = records.call(snapshot, usage, model, "summary", local)
        self._services.writer.add(self.live, call=call)
        self._services.write_soon()

    def emit(self, event: Event) -> None:
        """Stores an event, and tells the log, the subscribers and the request's listener."""
        event = replace(event, at=time.time(), conversation=self.live.id)
        self.events.append(event)
        self._services.writer.add(self.live, event=event)
        self._services.write_soon()
        self._services.announce(event)
        self.show(event)

    def show(self, event: Event) -> None:
        """Tells the request's listener alone."""
        if self._listener:
            self._listener(event)

    def save_fold(self, fold: Fold) -> Fold | None:
        """Returns the fold that is stored in its place, or None if the archive has failed."""
        return self._commit(lambda db, conversation: save_fold(db, conversation, fold))

    def save_narrative(self, history: History, narrative: Narrative) -> None:
        """Keeps a finished narrative for the next fold, whichever program makes that."""
        place = history.links[narrative.covers - 1], narrative.covers
        saved = self._commit(lambda db, at: save_note(db, at, *place, "narrative", narrative.text))
        self.live.folds.add_note(saved or Note(UNSAVED, *place, "narrative", narrative.text))

    def save_recalled(self, history: History, fold: Fold, block: Recalled) -> None:
        """Keeps a block for every later request under this fold, unless the archive has failed."""
        place = history.links[block.position], block.position + 1
        if saved := self._commit(lambda db, at: save_recalled(db, at, *place, block.text, fold)):
            self.live.folds.add_note(saved)

    def _commit(self, write: Callable[[sa.Connection, str], T]) -> T | None:
        """Writes something that refers to the history, after the history itself."""
        writer = self._services.writer

        def unless_deleted(db: sa.Connection) -> T | None:
            found = still_stored(db, self.live)
            return write(db, found) if found else None

        def commit() -> T | None:
            self._services.trim()
            writer.flush(self.live)
            return writer.transaction(unless_deleted)

        return writer.try_run(commit)
