"""`Context`, the only way into the engine."""

import os
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from fanfold.archive import activity, conversations, deletion, folds
from fanfold.archive.database import Archive
from fanfold.archive.deletion import stored_links
from fanfold.archive.records import Conversation, Deleted, HistoryRecord
from fanfold.concurrency import awaitable, off_loop
from fanfold.costs.accounts import Account
from fanfold.costs.usage import Totals, UsageReport, by_conversation, report
from fanfold.dialects import Endpoint
from fanfold.dialects.request import Request
from fanfold.engine import arguments, controls, records
from fanfold.engine.arguments import expect, read_number, read_owner, read_text
from fanfold.engine.controls import Compaction, FoldStatus
from fanfold.engine.exchange import Exchange
from fanfold.engine.pipeline import Core, Pipeline, Preview
from fanfold.engine.refusals import MOST_RETRIES, RefusalHandler
from fanfold.engine.summaries.scheduler import Lease
from fanfold.engine.summaries.summarisers import is_possible
from fanfold.engine.summaries.transport import BlockingSummariser, SummaryFunction
from fanfold.engine.view import View
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.folding.types import Fold, Narrative
from fanfold.models.listings import LocalServer
from fanfold.models.tokens import count_text
from fanfold.recall import answering
from fanfold.recall.tool import definition
from fanfold.settings import Settings, home, load_settings, override
from fanfold.upstream import LOCAL_OWNER, Upstream

T = TypeVar("T")

Messages = Sequence[Any] | Mapping[str, Any] | Request
Listener = Callable[[Event], object]
Which = View | str  # a conversation: any view of it, its id, the start of its id, or "last"

_NOWHERE = Upstream()  # the caller sends the request, so the engine has no model to call


class Context:
    """Keeps conversations inside their windows. One serves many conversations, threads and owners.

    Keyword arguments are settings. With no `archive` (a path or URL), nothing is written to disk.
    A `summariser` is given a prompt and returns the narrative; it may be async.
    """

    def __init__(
        self,
        *,
        archive: str | os.PathLike[str] | None = None,
        summariser: SummaryFunction | None = None,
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
        self._core = Core(settings, Archive(location), self._summariser)
        self._close = weakref.finalize(self, self._core.close)

    @classmethod
    def stored(cls, **given: Any) -> Self:
        """A context on the archive that the commands use."""
        summariser = given.pop("summariser", None)
        settings = load_settings(**given)
        archive = settings.database or home() / "archive.db"
        return cls(archive=archive, summariser=summariser, settings=settings)

    @property
    def settings(self) -> Settings:
        return self._core.settings

    @property
    def archive(self) -> Archive:
        return self._core.archive

    def reload(self) -> None:
        """Read the settings file again. Flags and arguments still win."""
        self._core.reload()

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
        messages: Messages,
        *,
        owner: str = LOCAL_OWNER,
        dialect: str | None = None,
        listener: Listener | None = None,
    ) -> View:
        """The view to send for a list of messages or a whole request, which is never changed.

        `dialect` is found from the messages unless given. `listener` hears this call's events.
        """
        return self._prepare(messages, owner, dialect, listener, None)

    async def aprepare(
        self,
        messages: Messages,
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
        self._pipeline_of(view).observe(arguments.read_usage(usage), arguments.is_summed(usage))

    def recover(self, view: View, error: Exception | str) -> View:
        """Another view after the provider refused this one. Raises the error if none would help."""
        refused = self._pipeline_of(view).snapshot
        refusal = arguments.read_error(error, view.dialect)
        if refusal and view.retries < MOST_RETRIES:
            with closing(Pipeline(self._core, refused.request, refused.owner, _NOWHERE)) as again:
                again.prepare(may_fold=False)
                if RefusalHandler(again).handle(refusal):
                    return View(again, view.fields, view.retries + 1)
        if isinstance(error, Exception):
            raise error
        raise InputError(f"no other view would avoid this error: {error!r:.200}")

    @staticmethod
    def recall_tool(dialect: str) -> dict[str, Any]:
        """An entry for a request's `tools`. `View.answer` handles the model's calls of it."""
        return definition(arguments.read_dialect(dialect))

    def recall(
        self, which: View | str, arguments: Mapping[str, Any] | str, *, owner: str = LOCAL_OWNER
    ) -> str:
        """Answer a call of the recall tool, for a view or for the handle that a fold prints."""
        if isinstance(which, View):
            self._pipeline_of(which)
            return which._past().answer(arguments)
        scope = self.settings.recall.scope
        if scope == "all":
            self._core.writer.try_run(self._core.writer.flush)
        return answering.Recall.of_handle(self.archive, which, read_owner(owner), scope).answer(
            arguments
        )

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Hear every event, on the thread where it happens. Returns the way to stop."""
        self._core.listeners.append(_checked(listener))
        return lambda: self._core.listeners.remove(listener)

    # For the doors

    def exchange(
        self, endpoint: Endpoint, upstream: Upstream, owner: str = LOCAL_OWNER
    ) -> Exchange:
        """Begin a call to a provider over HTTP."""
        return Exchange(self._core, endpoint, owner, upstream)

    def save(self, request: Request, upstream: Upstream, owner: str, settings: Settings) -> View:
        """Store a whole history that is not on its way to a provider. It makes no fold."""
        pipeline = Pipeline(self._core, request, owner, upstream, settings=settings)
        # Nothing at its end is provisional, and no server is busy with it.
        pipeline.refresh(upstream=Upstream(single_user=True), server=None)
        pipeline.prepare(may_fold=False)
        self._core.writer.try_run(lambda: self._core.writer.flush(pipeline.live))
        return View(pipeline)

    def record_of(self, request: Request, owner: str) -> HistoryRecord | None:
        """What the archive would keep of a file's history. None if it has all of it already."""
        snapshot = Preview(self._core, request, owner, Upstream(single_user=True)).snapshot
        stored = self._core.writer.read(lambda db: stored_links(db, snapshot.history.links[-1:]))
        return None if stored else records.file_record(snapshot)

    def flush(self, view: View | None = None) -> None:
        """Write what is waiting, or only one conversation's. Raises if the archive fails."""
        self._core.writer.flush(self._pipeline_of(view).live if view else None)

    def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Run a transaction on the archive."""
        return self._core.writer.transaction(change)

    def archive_works(self) -> None:
        """Say that the archive was just seen to work, which ends any backoff."""
        self._core.writer.wake()

    def join_team(self, accounts: Callable[[str], Sequence[Account]], summary_lease: Lease) -> None:
        """Bill each owner's calls to these accounts, and share summaries with other replicas."""
        self._core.limit_spending().accounts_of = accounts
        self._core.summaries.lease = summary_lease

    def local_server(self, upstream: Upstream, model: str) -> LocalServer | None:
        return self._core.servers.look(upstream.base, model, upstream.headers)

    def tell_once(self, text: str) -> None:
        """Give a notice to the log and the subscribers, unless they have had it."""
        self._core.tell_once(text)

    def warm_up(self) -> None:
        """Load the tokenizer in the background, ahead of the first request."""
        self._core.worker.add("warm up", lambda: count_text("load the vocabulary"))

    def use_running_loop(self) -> None:
        """Have an async summariser run on the loop that calls this."""
        if self._summariser:
            self._summariser.use_running_loop()

    # Reading. A view knows its owner; an id needs one, unless it is the local user's.

    def conversations(self, *, owner: str = LOCAL_OWNER) -> list[Conversation]:
        return self.read(lambda db: conversations.list_conversations(db, read_owner(owner)))

    def conversation(self, which: Which, *, owner: str | None = None) -> Conversation:
        if isinstance(which, View):
            pipeline = self._pipeline_of(which)
            name, own = which.conversation or "", pipeline.snapshot.owner
            self._core.writer.flush_if_room(pipeline.live)
        else:
            name, own = expect("a conversation", which, str, "a view or an id"), LOCAL_OWNER
            self._core.writer.flush_if_room()
        owner = own if owner is None else read_owner(owner)
        return self._core.writer.read(lambda db: conversations.find_conversation(db, owner, name))

    def history(self, which: Which, *, owner: str | None = None) -> Request:
        """The originals, as the client last sent them."""
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: conversations.read_request(db, found))

    def folds(self, which: Which, *, owner: str | None = None) -> list[Fold]:
        found, read = self.conversation(which, owner=owner), self._core.writer.read
        entries = read(lambda db: folds.list_folds(db, found))
        return read(lambda db: [f for e in entries if (f := folds.read_fold(db, e.handle))])

    def events(self, which: Which, *, owner: str | None = None) -> list[Event]:
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: activity.read_events(db, found.id))

    def preview(self, which: Which, *, owner: str | None = None) -> View:
        """The view that the model gets, with any pin, edit, compaction or undo that is waiting."""
        return View(controls.preview(self._core, self.conversation(which, owner=owner)))

    def summary(self, which: Which, *, owner: str | None = None) -> Narrative | None:
        """The newest narrative: the one in the fold, or one that waits for the next."""
        found = self.conversation(which, owner=owner)
        return controls.open_stored(self._core, found).snapshot.orders.narrative

    def status(self, conversation: Conversation) -> FoldStatus:
        """The fold in force and the orders that wait, without loading the history."""
        return controls.status(self._core, conversation)

    def usage(
        self, which: Which | None = None, *, owner: str | None = None, since: float = 0
    ) -> UsageReport:
        """Tokens, cost and saving of one conversation or all of an owner's, since a Unix time."""
        id, owner = self._scope(which, owner)
        since = read_number("since", since)
        self._settle()
        return report(self.archive, self.settings, owner, id, since)

    def totals(self, ids: Sequence[str]) -> dict[str, Totals]:
        """The usage of each of these conversations, which are given by their whole ids."""
        self._settle()
        return by_conversation(self.archive, self.settings, ids)

    def search(
        self, query: str, which: Which | None = None, *, owner: str | None = None, limit: int = 10
    ) -> list[answering.Hit]:
        """The messages that match best, in one conversation or in all of an owner's."""
        id, owner = self._scope(which, owner)
        self._core.writer.flush()
        return answering.search(self.archive, read_text("query", query), owner, id, limit)

    def read(self, query: Callable[[sa.Connection], T]) -> T:
        """Run a query on the archive, with everything that has happened so far in it."""
        self._settle()
        return self._core.writer.read(query)

    # Orders. Each takes effect at the conversation's next request, whichever program serves it.

    def compact(
        self,
        which: Which,
        focus: str = "",
        *,
        owner: str | None = None,
        upstream: Upstream | None = None,
        listener: Listener | None = None,
        cancelled: threading.Event | None = None,
    ) -> Compaction | None:
        """Fold now, with a fresh narrative if there is a summariser. None if it frees nothing.

        The model at `upstream` may be asked for the narrative, until `cancelled` is set.
        """
        found = self.conversation(which, owner=owner)
        opened = controls.open_stored(self._core, found, upstream, listener)
        if self.archive.in_memory and not is_possible(opened.snapshot, self._summariser):
            # A bare context calls no model, whatever keys the environment holds.
            opened.refresh(settings=override(opened.snapshot.settings, summary_enabled=False))
        return controls.compact(opened, found, read_text("focus", focus), cancelled)

    def compact_request(
        self, request: Request, focus: str = "", *, owner: str = LOCAL_OWNER
    ) -> tuple[View, str | None]:
        """Fold a saved request and archive it. Returns the view, and why it has no narrative."""
        folded, problem = controls.compact_request(self._core, request, read_owner(owner), focus)
        return View(folded), problem

    async def acompact(
        self, which: Which, focus: str = "", *, owner: str | None = None
    ) -> Compaction | None:
        self.use_running_loop()
        return await off_loop(self.compact, which, focus, owner=owner)

    def edit_summary(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Replace the narrative. Later ones keep what a person wrote."""
        found = self.conversation(which, owner=owner)
        controls.edit_summary(self._core, found, read_text("text", text))

    def pin(self, which: Which, text: str, *, owner: str | None = None) -> None:
        """Keep a text in every later fold."""
        controls.pin(self._core, self.conversation(which, owner=owner), read_text("text", text))

    def unpin(self, which: Which, text: str, *, owner: str | None = None) -> str:
        """Remove a pin, given its text or the start of it. Returns its whole text."""
        found = self.conversation(which, owner=owner)
        return controls.unpin(self._core, found, read_text("text", text))

    def undo(self, which: Which, *, owner: str | None = None) -> View:
        """Go back one fold, and suspend the budget. Returns the view that results."""
        return View(controls.undo(self._core, self.conversation(which, owner=owner)))

    # Deleting

    def descendants(self, which: Which, *, owner: str | None = None) -> list[Conversation]:
        """The forks and sub-agents that `delete` erases along with a conversation."""
        found = self.conversation(which, owner=owner)
        return self._core.writer.read(lambda db: deletion.descendants(db, found.id))

    def delete(
        self, which: Which, *, owner: str | None = None, along: Collection[str] | None = None
    ) -> Deleted:
        """Erase a conversation and its descendants, or of those only the ids in `along`."""
        found = self.conversation(which, owner=owner)
        under = [child.id for child in self.descendants(found.id, owner=found.owner)]
        chosen = [id for id in under if along is None or id in along]
        return self._core.delete(deletion.Deletion([found.id, *chosen]))

    def delete_owner(self, owner: str) -> Deleted:
        """Erase all of an owner's conversations and usage."""
        owner = read_owner(owner)
        self._core.conversations.forget(lambda live: live.owner == owner)
        self._core.models.forget(owner)
        ids = self.read(lambda db: deletion.owned_by(db, owner))
        return self._core.delete(deletion.Deletion(ids, owner=owner))

    def prune(
        self, older_than: float, *, owner: str | None = None, only: Collection[str] | None = None
    ) -> Deleted:
        """Erase the conversations, one owner's or all, that have been idle this many seconds.

        With `only`, none but those ids.
        """
        seconds = read_number("older_than", older_than)
        return self._core.prune(seconds, None if owner is None else read_owner(owner), only)

    aclose = awaitable(close)
    arecall = awaitable(recall)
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
        given: Messages,
        owner: str,
        dialect: str | None,
        listener: Listener | None,
        cancelled: threading.Event | None,
    ) -> View:
        listener = None if listener is None else _checked(listener)
        request = arguments.read_request(given, dialect, self.settings.model or "")
        place = self._core, request, read_owner(owner), _NOWHERE
        with closing(Pipeline(*place, listener=listener, cancelled=cancelled)) as pipeline:
            pipeline.prepare()
        # The caller may never feed the reply back.
        self._core.summaries.reply_ended(pipeline.snapshot, pipeline.recorder)
        return View(pipeline, dict(given) if isinstance(given, Mapping) else None)

    def _pipeline_of(self, view: View) -> Pipeline:
        pipeline = expect("view", view, View, "what prepare returned")._pipeline
        if pipeline.core is not self._core:
            raise InputError("this view was prepared by another Context")
        return pipeline

    def _settle(self) -> None:
        """Brings the archive up to date for a read."""
        self._core.trim()
        self._core.writer.flush_if_room()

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
