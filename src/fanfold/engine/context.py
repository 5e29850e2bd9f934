"""The engine's one door."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from fanfold.archive import activity, conversations, erasure, folds
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, Deleted, NoteKind
from fanfold.dialects.endpoints import Endpoint
from fanfold.dialects.request import Request
from fanfold.engine.core import Core
from fanfold.engine.exchange import Exchange, WireMemory
from fanfold.engine.turn import Turn
from fanfold.engine.upstream import LOCAL_OWNER, Upstream
from fanfold.engine.view import View
from fanfold.errors import InputError
from fanfold.events import Event, Usage
from fanfold.folding.fold import Fold
from fanfold.settings import Settings, home, load_settings, override

T = TypeVar("T")


class Context:
    """Keeps conversations inside their windows. One serves many conversations, threads and owners.

    Keyword arguments are settings. With no `archive` (a path or URL), nothing is written to disk.
    """

    def __init__(
        self, *, archive: str | Path | None = None, settings: Settings | None = None, **given: Any
    ) -> None:
        settings = override(settings, **given) if settings else load_settings(**given)
        self.core = Core(settings, Archive(archive or settings.database))
        self._wire = WireMemory()
        self._close = weakref.finalize(self, self.core.close)

    @classmethod
    def stored(cls, **given: Any) -> Self:
        """A context on the archive that the commands use."""
        settings = load_settings(**given)
        return cls(archive=settings.database or home() / "archive.db", settings=settings)

    @property
    def settings(self) -> Settings:
        return self.core.settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish writing. It happens by itself when the program ends."""
        self._close()

    # Requests

    def prepare(self, messages: Any, *, owner: str = LOCAL_OWNER) -> View:
        """The view to send for a list of messages or a whole request, which is never changed."""
        model = self.settings.model or ""
        request = messages if isinstance(messages, Request) else Request.of(messages, model=model)
        turn = Turn(self.core, request, owner, Upstream())
        turn.prepare()
        return View(turn)

    def observe(self, view: View, usage: Usage) -> None:
        """Feed back what the provider reported for a view."""
        view.turn.observe(usage)

    def exchange(
        self, endpoint: Endpoint, upstream: Upstream, owner: str = LOCAL_OWNER
    ) -> Exchange:
        """For doors that speak HTTP."""
        return Exchange(self.core, self._wire, endpoint, owner, upstream)

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Hear every event, on the thread where it happens. Returns the way to stop."""
        self.core.listeners.append(listener)
        return lambda: self.core.listeners.remove(listener)

    # Stored conversations. An id may be cut short, or be `last`.

    def conversations(self, *, owner: str = LOCAL_OWNER) -> list[Conversation]:
        return self.read(lambda db: conversations.list_conversations(db, owner))

    def conversation(self, id: str, *, owner: str = LOCAL_OWNER) -> Conversation:
        return self.read(lambda db: conversations.find_conversation(db, owner, id))

    def history(self, id: str, *, owner: str = LOCAL_OWNER) -> Request:
        """The originals, as the client last sent them."""
        found = self.conversation(id, owner=owner)
        return self.read(lambda db: conversations.read_request(db, found))

    def folds(self, id: str, *, owner: str = LOCAL_OWNER) -> list[Fold]:
        found = self.conversation(id, owner=owner)
        entries = self.read(lambda db: folds.list_folds(db, found))
        return self.read(lambda db: [f for e in entries if (f := folds.read_fold(db, e.handle))])

    def events(self, id: str, *, owner: str = LOCAL_OWNER) -> list[Event]:
        found = self.conversation(id, owner=owner)
        return self.read(lambda db: activity.read_events(db, found.id))

    def preview(self, id: str, *, owner: str = LOCAL_OWNER) -> View:
        """The view that the model gets, with any pin, edit, compaction or undo that is waiting."""
        found = self.conversation(id, owner=owner)
        request = self.history(found.id, owner=owner)
        turn = Turn(self.core, request, owner, Upstream(), preview=True)
        turn.resume(found)
        return View(turn)

    def pin(self, id: str, text: str, *, owner: str = LOCAL_OWNER) -> None:
        """Keep a text in every later fold."""
        if not text.strip():
            raise InputError("there is nothing to pin: the text is empty")
        self.note(id, "pin", text, owner=owner)

    def delete(self, id: str, *, owner: str = LOCAL_OWNER) -> Deleted:
        """Erase a conversation and its descendants."""
        found = self.conversation(id, owner=owner)
        return self.core.delete(lambda db: erasure.erase(db, [found.id]))

    def delete_owner(self, owner: str) -> Deleted:
        deleted = self.core.delete(lambda db: erasure.erase_owner(db, owner))
        self.core.threads.forget(lambda thread: thread.owner == owner)
        self.core.routes.forget(owner)
        return deleted

    def prune(self, older_than: float, *, owner: str | None = None) -> Deleted:
        """Erase the conversations that have been idle for this many seconds."""
        return self.core.prune(older_than, owner)

    def note(self, id: str, kind: NoteKind, text: str = "", *, owner: str = LOCAL_OWNER) -> None:
        """Leave an order for the conversation's next request, whichever program serves it."""
        found = self.conversation(id, owner=owner)
        self.core.journal.change(
            lambda db: folds.save_note(db, found.id, found.head, found.length, kind, text)
        )

    def read(self, query: Callable[[sa.Connection], T]) -> T:
        """Run a query on the archive, with everything that has happened so far in it."""
        self.core.journal.flush()
        return self.core.journal.read(query)
