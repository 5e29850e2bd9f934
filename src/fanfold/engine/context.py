"""`Context`, the only way into the engine."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from fanfold.archive.database import Archive
from fanfold.archive.deletion import stored_links
from fanfold.archive.records import HistoryRecord
from fanfold.concurrency import awaitable, off_loop
from fanfold.costs.accounts import Account
from fanfold.dialects import Endpoint
from fanfold.dialects.request import Request
from fanfold.engine import arguments, controls, records
from fanfold.engine.arguments import expect, read_owner, read_text
from fanfold.engine.controls import Compaction
from fanfold.engine.exchange import Exchange
from fanfold.engine.pipeline import Core, Pipeline, Preview
from fanfold.engine.refusals import MOST_RETRIES, RefusalHandler
from fanfold.engine.stored import StoredConversations, Which
from fanfold.engine.summaries.scheduler import Lease
from fanfold.engine.summaries.summarisers import is_possible
from fanfold.engine.summaries.transport import BlockingSummariser, SummaryFunction
from fanfold.engine.view import View
from fanfold.errors import InputError
from fanfold.events import Event
from fanfold.models.listings import LocalServer
from fanfold.models.tokens import count_text
from fanfold.recall import answering
from fanfold.recall.pages import RecallPage
from fanfold.recall.tool import definition
from fanfold.settings import Settings, home, load_settings, override
from fanfold.upstream import LOCAL_OWNER, Upstream

T = TypeVar("T")

Messages = Sequence[Any] | Mapping[str, Any] | Request
Listener = Callable[[Event], object]


_NOWHERE = Upstream()  # the caller sends the request, so the engine has no model to call


class Context(StoredConversations):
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
    def summarising(self) -> bool:
        """Whether a narrative is being written in the background."""
        return self._core.summaries.busy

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
        return self.recall_page(which, arguments, owner=owner).text

    def recall_page(
        self, which: View | str, arguments: Mapping[str, Any] | str, *, owner: str = LOCAL_OWNER
    ) -> RecallPage:
        """Like `recall`, with the images and documents of an original beside its text."""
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

    # Folding by hand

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

    aclose = awaitable(close)
    arecall = awaitable(recall)
    arecall_page = awaitable(recall_page)
    arecover = awaitable(recover)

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


def _checked(listener: Listener) -> Listener:
    if not callable(listener):
        raise InputError(f"listener must be a function, not {type(listener).__name__}")
    return listener
