"""What all of a `Context`'s requests share: the archive, the caches and the background worker."""

import logging
import threading
import time
from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec.structs import replace

from fanfold.archive.database import Archive
from fanfold.archive.deletion import Deletion, idle_since, stored_links, to_evict
from fanfold.archive.deletion_runner import run_deletion
from fanfold.archive.disk import reserve_room
from fanfold.archive.folds import read_fold
from fanfold.archive.histories import find_times
from fanfold.archive.records import Deleted, ModelLimits
from fanfold.archive.request_log import blank_quotes, scrubbing_log, tag
from fanfold.archive.search.indexing import catch_up
from fanfold.concurrency import BackgroundWorker
from fanfold.dialects.request import Request
from fanfold.engine.conversations import ConversationCache
from fanfold.engine.ledgers import LedgerCache
from fanfold.engine.model_limits import ModelLimitsCache, learned_limit
from fanfold.engine.provider_threads import ProviderThreadSizes
from fanfold.engine.writer import ArchiveWriter
from fanfold.errors import ArchiveError, NewerArchiveError
from fanfold.events import Compacted, Event, Notice
from fanfold.folding.types import Fold
from fanfold.models.listings import LocalServer
from fanfold.models.local import LocalServers
from fanfold.models.prices import Prices, find_prices
from fanfold.models.windows import Window, find_window
from fanfold.recall.passages import QuoteIndexCache
from fanfold.settings import Layer, Settings, load_settings, override
from fanfold.upstream import Upstream

if TYPE_CHECKING:
    from fanfold.costs.meter import Meter
    from fanfold.costs.spending import Spending

log = logging.getLogger("fanfold")

DAY = 24 * 3600
MEMORY_ARCHIVE = 64_000_000  # bytes; past this, the conversations idle longest are evicted
_PRUNE_EVERY = DAY
_PRICES_LAST = 60  # seconds; finding them reads the disk
_MOST_CACHED = 1_000


class Services:
    """The long-lived parts of the engine. Any thread may use them."""

    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._adopt(settings)
        self._replaced: list[tuple[float, Settings]] = []  # each with the time when it was
        self.archive = archive
        self.writer = ArchiveWriter(archive)
        self.worker = BackgroundWorker(self._index)
        self.conversations = ConversationCache(self.writer.drop, as_guest=archive.in_memory)
        self.ledgers = LedgerCache()
        self.quotes = QuoteIndexCache(
            lambda links: self.writer.try_read(lambda db: find_times(db, links))
        )
        self.models = ModelLimitsCache(self.writer)
        self.servers = LocalServers()
        self.provider_threads = ProviderThreadSizes(self.tell_once)
        self.refuses_usage_option: set[str] = set()  # upstreams
        self.listeners: list[Callable[[Event], object]] = []
        self._told = LRUCache[str, bool](_MOST_CACHED)
        self._prices: dict[tuple[str, bool], tuple[object, Prices | None]] = {}
        self._prices_expire = 0.0
        self._lock = threading.Lock()  # for `_told`, and for making `_spending`
        self._spending: Spending | None = None
        self._next_prune = 0.0
        self._pruning: threading.Thread | None = None
        self._closed = False
        try:
            archive.open()
        except NewerArchiveError:
            raise
        except ArchiveError:
            pass  # the first request that needs it reports it, and goes on without
        if archive.created and not archive.in_memory:
            log.info(
                "fanfold keeps your conversations' messages, folds and token usage in %s, and "
                "never their headers. `fanfold delete` and `fanfold prune` remove them.",
                archive.name,
            )

    def close(self) -> None:
        self._closed = True
        if self._pruning:
            self._pruning.join()
        if self._spending:
            self._spending.close()
        if not self.archive.in_memory:
            self.writer.try_run(self.writer.flush)
        self.archive.close()

    # Settings and models

    def reload(self) -> None:
        """Reads the settings file again. Flags and arguments still win."""
        now = self.settings
        given = [name for name, source in now.sources.items() if source.layer is Layer.GIVEN]
        if (new := load_settings(**{name: now.value(name) for name in given})) != now:
            self._replaced.append((time.time(), now))
            self._adopt(new)

    def settings_at(self, moment: float) -> Settings:
        """The settings that this program had then, or else those that it began with."""
        return next((old for until, old in self._replaced if until > moment), self.settings)

    def settings_for(self, upstream: Upstream) -> Settings:
        return self._on_subscription if upstream.subscription else self.settings

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        # The default budget is there to cut a bill, and a subscription has none.
        self._on_subscription = (
            settings if settings.chosen("budget") else override(settings, budget=0)
        )

    def window(
        self, request: Request, upstream: Upstream, settings: Settings, limits: ModelLimits
    ) -> tuple[LocalServer | None, Window]:
        """The local server that a request goes to, if any, and its model's window."""
        base, model = upstream.base, request.model
        server = self.servers.look(base, model, upstream.headers) if base else None
        reported = (server.window, server.assumed) if server else (None, False)
        if asked := request.dialect.window(request.fields):
            reported = asked, False
        window = find_window(model, settings, *reported)
        if (learned := learned_limit(limits)) and (learned < window.tokens or window.guessed):
            window = replace(window, tokens=learned, guessed=False)
        return server, window

    def prices(self, model: str, settings: Settings, local: bool) -> Prices | None:
        if (now := time.monotonic()) > self._prices_expire or len(self._prices) > _MOST_CACHED:
            self._prices, self._prices_expire = {}, now + _PRICES_LAST
        known = self._prices.get((model, local))
        if not known or known[0] != settings.models:
            known = settings.models, find_prices(model, settings, local)
            self._prices[model, local] = known
        return known[1]

    def knows(self, owner: str, base: str, model: str) -> bool:
        """Whether a request can begin without asking the archive or the upstream."""
        return self.models.is_known(owner, base, model) and self.servers.is_known(base, model)

    # Spending limits

    def limit_spending(self) -> "Spending":
        from fanfold.costs.spending import Spending

        with self._lock:
            self._spending = self._spending or Spending(self.archive, self.worker)
        return self._spending

    def meter(self, owner: str, upstream: Upstream) -> "Meter | None":
        """A meter for one call to a model. None if there are no spending limits."""
        if not (self._spending or upstream.accounts or self.settings.spend_limit is not None):
            return None
        from fanfold.costs.meter import Meter

        spending = self.limit_spending()
        return Meter(spending, self.settings, owner, upstream.accounts, upstream.single_user)

    # Events

    def announce(self, event: Event) -> None:
        """Tells the log and the subscribers."""
        if isinstance(event, Compacted):
            log.info("%s", event)
        elif isinstance(event, Notice):  # no deletion reaches a log, so it quotes nothing
            log.warning("%s", Notice(event.logged or event.text))
        for listener in tuple(self.listeners):
            try:
                listener(event)
            except Exception:
                log.exception("A listener failed.")

    def tell_once(self, text: str) -> None:
        with self._lock:
            told, self._told[text] = text in self._told, True
        if not told:
            self.announce(Notice(text, at=time.time()))

    # The archive

    def load_fold(self, handle: str) -> Fold | None:
        return self.writer.try_read(lambda db: read_fold(db, handle))

    def write_soon(self) -> None:
        """Has the queue written. In memory nothing can be lost, so there it waits for a reader."""
        if not self.archive.in_memory:
            self.worker.add("write", lambda: self.writer.try_run(self._write))

    def delete(self, deletion: Deletion) -> Deleted:
        """Erases conversations from every place that has their text: memory, archive and logs."""

        def stored(links: Sequence[bytes]) -> set[bytes]:
            return self.writer.read(lambda db: stored_links(db, links))

        logged = self.settings.log_requests or not self.archive.in_memory
        try:
            with scrubbing_log(tag(self.archive), stored) if logged else nullcontext():
                run_deletion(self.archive, deletion)
        finally:
            gone = set(deletion.deleted.conversations)
            self.conversations.forget(lambda live: live.id in gone)
            self.quotes.clear()
            self.writer.note_deletion()
        if not self.archive.in_memory:
            blank_quotes()
        return deletion.deleted

    def prune(
        self, seconds: float, owner: str | None = None, only: Container[str] | None = None
    ) -> Deleted:
        self.writer.flush_if_room()
        moment = time.time() - seconds
        idle = self.writer.read(lambda db: idle_since(db, moment, owner))
        return self.delete(Deletion([id for id in idle if only is None or id in only], moment))

    def trim(self) -> None:
        """Keeps an archive in memory bounded. The caller's list still has the originals."""
        if self.archive.in_memory and self.archive.size() > MEMORY_ARCHIVE:
            run_deletion(self.archive, Deletion(self.writer.read(to_evict)))
            self.writer.note_deletion()

    def _index(self, stop: Callable[[], bool]) -> None:
        """Indexes new messages, so that the next search finds little left to do."""
        if not (self.archive.in_memory or self._closed):
            self.writer.try_run(lambda: catch_up(self.archive, stop=stop))
            with suppress(ArchiveError):  # now, since a disk that fills up has no room for it
                self.archive.checkpoint()

    def _write(self) -> None:
        if self.archive.path:
            reserve_room(self.archive.path)
        if (days := self.settings.archive.keep_days) and time.time() >= self._next_prune:
            self._next_prune = time.time() + _PRUNE_EVERY
            # Apart from the worker's other tasks, which a long one would hold up.
            self._pruning = threading.Thread(target=self._expire, args=[days], name="fanfold-prune")
            self._pruning.start()
        self.writer.flush()

    def _expire(self, days: float) -> None:
        try:
            self.prune(days * DAY)
        except ArchiveError as error:
            log.warning("Old conversations could not be pruned: %s", error)
