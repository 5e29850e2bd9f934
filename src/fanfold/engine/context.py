"""The engine's one door."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from fanfold.archive import activity, conversations, erasure, folds
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, Deleted
from fanfold.dialects.endpoints import Endpoint
from fanfold.dialects.request import Request
from fanfold.engine import arguments, controls, deletion
from fanfold.engine.arguments import expect, read_number, read_owner, read_text
from fanfold.engine.core import Core
from fanfold.engine.costs.usage import Report, report
from fanfold.engine.narration.summarisers import is_possible
from fanfold.engine.recall import answering as recall
from fanfold.engine.recall.tool import definition
from fanfold.engine.request.exchange import MOST_RETRIES, Exchange
from fanfold.engine.request.turn import Turn
from fanfold.engine.upstream import LOCAL_OWNER, Upstream
from fanfold.engine.view import View
from fanfold.engine.waiting import BlockingSummariser, Summariser, awaitable, off_loop
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.folding.types import Fold, Narrative
from fanfold.settings import Settings, home, load_settings, override

T = TypeVar("T")

History = Sequence[Any] | Mapping[str, Any] | Request
Listener = Callable[[Event], object]
Which = View | str  # a conversation: any view of it, its id, the start of its id, or "last"

_NOWHERE = Upstream()  # the caller sends the request, so the engine has no model to call
_NEVER = threading.Event()  # only async callers cancel


class Context:
    """Keeps conversations inside their windows. One serves many conversations, threads and owners.

    Keyword arguments are settings. With no `archive` (a path or URL), nothing is written to disk.
    A `summariser` is given a prompt and returns the narrative; it may be async.
    """

    def __init__(
        self,
        *,
        archive: str | os.PathLike[str] | None = None,
        summariser: Summariser | None = None,
        settings: Settings | None = None,
        **given: Any,
    ) -> None:
        if settings is None:
            settings = load_settings(**given)
        else:
            settings = override(expect("settings", settings, Settings, "a Settings"), **given)
        if not (summariser is None or callable(summariser)):
            raise InputError("summariser must be a function; name a model with summary_model=")
        if not (archive is None or (archive and isinstance(archive, str | os.PathLike))):
            raise InputError(f"archive must be a path or a URL, not {archive!r:.60}")
        self._summariser = BlockingSummariser(summariser) if summariser else None
        location = os.fspath(archive) if archive else settings.database
        self.core = Core(settings, Archive(location), self._summariser)
        self._close = weakref.finalize(self, self.core.close)

    @classmethod
    def stored(cls, **given: Any) -> Self:
        """A context on the archive that the commands use."""
        summariser = given.pop("summariser", None)
        settings = load_settings(**given)
        archive = settings.database or home() / "archive.db"
        return cls(archive=archive, summariser=summariser, settings=settings)

    @property
    def settings(self) -> Settings:
        return self.core.settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def close(self) -> None:
        """Finish writing. It happens by itself when the program ends."""
        self._close()

    # Requests

    def prepare(
        self,
        messages: History,
        *,
        owner: str = LOCAL_OWNER,
        dialect: str | None = None,
        listener: Listener | None = None,
    ) -> View:
        """The view to send for a list of messages or a whole request, which is never changed.

        `dialect` is found from the messages unless given. `listener` hears this call's events.
        """
        return self._prepare(messages, owner, dialect, listener, _NEVER)

    async def aprepare(
        self,
        messages: History,
        *,
        owner: str = LOCAL_OWNER,
        dialect: str | None = None,
        listener: Listener | None = None,
    ) -> View:
        cancelled = threading.Event()
        self.use_running_loop()
        try:
            return await off_loop(self._prepare, messages, owner, dialect, listener, cancelled)
        except BaseException:
            cancelled.set()
            raise

    def observe(self, view: View, usage: Any) -> None:
        """Feed back the provider's response to a view, its usage, or the prompt's size."""
        self._own(view).turn.observe(arguments.read_usage(usage), arguments.is_summed(usage))

    def recover(self, view: View, error: Exception | str) -> View:
        """Another view after the provider refused this one. Raises the error if none would help."""
        refused, refusal = self._own(view).turn, arguments.read_error(error)
        if refusal and view.retries < MOST_RETRIES:
            turn = Turn(self.core, refused.request, refused.owner, _NOWHERE)
            with closing(turn):
                turn.prepare(may_fold=False)
                if turn.cure(refusal):
                    return View(turn, view.fields, view.retries + 1)
        if isinstance(error, Exception):
            raise error
        raise InputError(f"no other view would cure this error: {error!r:.200}")

    @staticmethod
    def recall_tool(dialect: str) -> dict[str, Any]:
        """An entry for a request's `tools`. `View.answer` handles the model's calls of it."""
        return definition(arguments.read_dialect(dialect).name)

    def exchange(
        self, endpoint: Endpoint, upstream: Upstream, owner: str = LOCAL_OWNER
    ) -> Exchange:
        """For doors that speak HTTP."""
        return Exchange(self.core, endpoint, owner, upstream)

    def use_running_loop(self) -> None:
        """For async doors: an async summariser will run on the loop that calls this."""
        if self._summariser:
            self._summariser.use_running_loop()

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Hear every event, on the thread where it happens. Returns the way to stop."""
        self.core.listeners.append(_checked(listener))
        return lambda: self.core.listeners.remove(listener)

    # Reading. A view knows its owner; an id needs one, unless it is the local user's.

    def conversations(self, *, owner: str = LOCAL_OWNER) -> list[Conversation]:
        return self.read(lambda db: conversations.list_conversations(db, read_owner(owner)))

    def conversation(self, which: Which, *, owner: str | None = None) -> Conversation:
        if isinstance(which, View):
            name, own = self._own(which).conversation or "", which.turn.owner
            self.core.journal.flush_if_room(which.turn.thread)
        else:
            name, own = expect("a conversation", which, str, "a view or an id"), LOCAL_OWNER
            self.core.journal.flush_if_room()
        owner = own if owner is None else read_owner(owner)
        return self.core.journal.read(lambda db: conversations.find_conversation(db, owner, name))

    def history(self, which: Which, *, owner: str | None = None) -> Request:
        """The originals, as the client last sent them."""
        found = self.conversation(which, owner=owner)
        return self.core.journal.read(lambda db: conversations.read_request(db, found))

    def folds(self, which: Which, *, owner: str | None = None) -> list[Fold]:
        found, read = self.conversation(which, owner=owner), self.core.journal.read
        entries = read(lambda db: folds.list_folds(db, found))
        return read(lambda db: [f for e in entries if (f := folds.read_fold(db, e.handle))])

    def events(self, which: Which, *, owner: str | None = None) -> list[Event]:
        found = self.conversation(which, owner=owner)
        return self.core.journal.read(lambda db: activity.read_events(db, found.id))

    def preview(self, which: Which, *, owner: str | None = None) -> View:
        """The view that the model gets, with any pin, edit, compaction or undo that is waiting."""
        return View(controls.preview(self.core, self.conversation(which, owner=owner)))

    def summary(self, which: Which, *, owner: str | None = None) -> Narrative | None:
        """The newest narrative: the one in the fold, or one that waits for the next."""
        return controls.summary(self.core, self.conversation(which, owner=owner))

    def usage(
        self, which: Which | None = None, *, owner: str | None = None, since: float = 0
    ) -> Report:
        """Tokens, cost and saving of one conversation or all of an owner's, since a Unix time."""
        id, owner = self._scope(which, owner)
        return report(self, id, owner=owner, since=read_number("since", since))

    def search(
        self, query: str, which: Which | None = None, *, owner: str | None = None, limit: int = 10
    ) -> list[recall.Hit]:
        """The messages that match best, in one conversation or in all of an owner's."""
        id, owner = self._scope(which, owner)
        return recall.search(self.core, read_text("query", query), owner, id, limit)

    def read(self, query: Callable[[sa.Connection], T]) -> T:
        """Run a query on the archive, with everything that has happened so far in it."""
        self.core.trim()
        self.core.journal.flush_if_room()
        return self.core.journal.read(query)

    # Orders. Each takes effect at the conversation's next request, whichever program serves it.

    def compact(
        self, which: Which, focus: str = "", *, owner: str | None = None
    ) -> controls.Outcome | None:
        """Fold now, with a fresh narrative if there is a summariser. None if it frees nothing."""
        found = self.conversation(which, owner=owner)
        turn = controls.preview(self.core, found, follow_orders=False)
        if self.core.archive.in_memory and not is_possible(turn, self._summariser):
            # A bare context calls no model, whatever keys the environment holds.
            turn.settings = override(turn.settings, summary_enabled=False)
        return controls.compact(self.core, found, read_text("focus", focus), turn)

    async def acompact(
        self, which: Which, focus: str = "", *, owner: str | None = None
    ) -> controls.Outcome | None:
        self.use_running_loop()
        return await off_loop(self.compact, which, focus, owner=owner)

    def edit_summary(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Replace the narrative. Later ones keep what a person wrote."""
        found = self.conversation(which, owner=owner)
        controls.edit_summary(self.core, found, read_text("text", text))

    def pin(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Keep a text in every later fold."""
        controls.pin(self.core, self.conversation(which, owner=owner), read_text("text", text))

    def unpin(self, which: Which, text: str, *, owner: str | None = None) -> str:
        """Remove a pin, given its text or the start of it. Returns its whole text."""
        found = self.conversation(which, owner=owner)
        return controls.unpin(self.core, found, read_text("text", text))

    def undo(self, which: Which, *, owner: str | None = None) -> View:
        """Go back one fold, and suspend the budget. Returns the view that results."""
        return View(controls.undo(self.core, self.conversation(which, owner=owner)))

    # Deleting

    def descendants(self, which: Which, *, owner: str | None = None) -> list[Conversation]:
        """The forks and sub-agents that `delete` erases along with a conversation."""
        found = self.conversation(which, owner=owner)
        return self.core.journal.read(lambda db: erasure.descendants(db, found.id))

    def delete(
        self, which: Which, *, owner: str | None = None, along: Collection[str] | None = None
    ) -> Deleted:
        """Erase a conversation and its descendants, or of those only the ids in `along`."""
        found = self.conversation(which, owner=owner)
        under = [child.id for child in self.descendants(found.id, owner=found.owner)]
        chosen = [id for id in under if along is None or id in along]
        return deletion.delete(self.core, erasure.Erasure([found.id, *chosen]))

    def delete_owner(self, owner: str) -> Deleted:
        """Erase all of an owner's conversations and usage."""
        owner = read_owner(owner)
        self.core.threads.forget(lambda thread: thread.owner == owner)
        self.core.routes.forget(owner)
        ids = self.read(lambda db: erasure.owned_by(db, owner))
        return deletion.delete(self.core, erasure.Erasure(ids, owner=owner))

    def prune(
        self, older_than: float, *, owner: str | None = None, only: Collection[str] | None = None
    ) -> Deleted:
        """Erase the conversations, one owner's or all, that have been idle this many seconds.

        With `only`, none but those ids.
        """
        seconds = read_number("older_than", older_than)
        return self.core.prune(seconds, None if owner is None else read_owner(owner), only)

    aclose = awaitable(close)
    arecover = awaitable(recover)
    aconversations = awaitable(conversations)
    aconversation = awaitable(conversation)
    ahistory = awaitable(history)
    afolds = awaitable(folds)
    aevents = awaitable(events)
    apreview = awaitable(preview)
    asummary = awaitable(summary)
    ausage = awaitable(usage)
    asearch = awaitable(search)
    aedit_summary = awaitable(edit_summary)
    apin = awaitable(pin)
    aunpin = awaitable(unpin)
    aundo = awaitable(undo)
    adescendants = awaitable(descendants)
    adelete = awaitable(delete)
    adelete_owner = awaitable(delete_owner)
    aprune = awaitable(prune)

    def _prepare(
        self,
        given: History,
        owner: str,
        dialect: str | None,
        listener: Listener | None,
        cancelled: threading.Event,
    ) -> View:
        listener = None if listener is None else _checked(listener)
        request = arguments.read_request(given, dialect, self.settings.model or "")
        turn = Turn(
            self.core, request, read_owner(owner), _NOWHERE, listener=listener, cancelled=cancelled
        )
        try:
            turn.prepare()
        finally:
            turn.close()
        self.core.narrator.reply_ended(turn)  # the caller may never feed the reply back
        return View(turn, dict(given) if isinstance(given, Mapping) else None)

    def _own(self, view: View) -> View:
        if expect("view", view, View, "what prepare returned").turn.core is not self.core:
            raise InputError("this view was prepared by another Context")
        return view

    def _scope(self, which: Which | None, owner: str | None) -> tuple[str | None, str]:
        """A conversation's id, or None for all, and the owner."""
        if which is None:
            return None, LOCAL_OWNER if owner is None else read_owner(owner)
        found = self.conversation(which, owner=owner)
        return found.id, found.owner


def _checked(listener: Listener) -> Listener:
    if not callable(listener):
        raise InputError(f"listener must be a function, not {type(listener).__name__}")
    return listener
