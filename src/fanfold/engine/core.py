"""The parts that all of a `Context`'s requests share."""

import logging
import threading
import time
from collections.abc import Callable, Container
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fanfold.archive.database import Archive
from fanfold.archive.deleting import run_erasure
from fanfold.archive.disk import reserve_room
from fanfold.archive.erasure import Erasure, idle_since
from fanfold.archive.eviction import to_evict
from fanfold.archive.records import Deleted
from fanfold.archive.search.indexing import catch_up
from fanfold.engine.deletion import delete
from fanfold.engine.narration import Narrator
from fanfold.engine.state.chores import Chores
from fanfold.engine.state.held import HeldHistories
from fanfold.engine.state.journal import Journal
from fanfold.engine.state.routes import Routes
from fanfold.engine.state.studies import Studies
from fanfold.engine.state.threads import Threads
from fanfold.engine.upstream import Upstream
from fanfold.errors import ArchiveError, NewerArchiveError
from fanfold.events import Compacted, Event, Notice
from fanfold.models.local import LocalServers
from fanfold.models.prices import Prices, find_prices
from fanfold.settings import Layer, Settings, load_settings, override

if TYPE_CHECKING:
    from fanfold.engine.costs.meter import Meter
    from fanfold.engine.costs.spending import Spending

log = logging.getLogger("fanfold")

DAY = 24 * 3600
MEMORY_ARCHIVE = 64_000_000  # bytes; past this, the conversations idle longest make way
_PRUNE_EVERY = DAY
_MOST_TOLD = 1_000


class Core:
    def __init__(
        self, settings: Settings, archive: Archive, summariser: Callable[[str], Any] | None = None
    ) -> None:
        self._adopt(settings)
        self.archive = archive
        self.journal = Journal(archive)
        self.threads = Threads(self.journal.drop, as_guest=archive.in_memory)
        self.studies = Studies()
        self.routes = Routes(self.journal)
        self.servers = LocalServers()
        self.held = HeldHistories(self.tell_once)
        self.refuses_usage_option: set[str] = set()  # upstreams
        self.chores = Chores(self._index)
        self.narrator = Narrator(summariser)
        self.listeners: list[Callable[[Event], object]] = []
        self.alternating: set[tuple[str, str]] = set()  # models whose roles must, by upstream
        self.binds_thinking: dict[tuple[str, str], bool] = {}  # as refusals showed, by upstream
        self._told: set[str] = set()
        self._prices: tuple[object, dict[tuple[str, bool], Prices | None]] = None, {}
        self._next_prune = 0.0
        self._pruning: threading.Thread | None = None
        self._closed = False
        self._spending: Spending | None = None
        self._once = threading.Lock()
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

    def reload(self) -> None:
        """Read the settings file again. Flags and arguments still win."""
        now = self.settings
        given = [name for name, source in now.sources.items() if source.layer is Layer.GIVEN]
        self._adopt(load_settings(**{name: now.value(name) for name in given}))

    def close(self) -> None:
        self._closed = True
        self.narrator.close()
        if self._pruning:
            self._pruning.join()
        if self._spending:
            self._spending.flush()
        if not self.archive.in_memory:
            self.journal.attempt(self.journal.flush)
        self.archive.close()

    def limit_spending(self) -> "Spending":
        from fanfold.engine.costs.spending import Spending

        with self._once:
            self._spending = self._spending or Spending(self.archive, self.chores)
        return self._spending

    def meter(self, owner: str, upstream: Upstream) -> "Meter | None":
        """For one call to a model. None if there are no spending limits."""
        if not (self._spending or upstream.accounts or self.settings.spend_limit is not None):
            return None
        from fanfold.engine.costs.meter import Meter

        return Meter(self.limit_spending(), self.settings, owner, upstream.accounts)

    def prices(self, model: str, settings: Settings, local: bool) -> Prices | None:
        """Finding them asks the disk, so they are kept for up to a minute."""
        stamp, known = self._prices
        if stamp != (now := (settings.models, time.time() // 60)):
            _, known = self._prices = now, {}
        if (model, local) not in known:
            known[model, local] = find_prices(model, settings, local)
        return known[model, local]

    def knows(self, owner: str, base: str, model: str) -> bool:
        """Whether a `Turn` can be made without asking the archive or the upstream."""
        return self.routes.is_known(owner, base, model) and self.servers.is_known(base, model)

    def announce(self, event: Event) -> None:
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
        if text not in self._told:
            if len(self._told) >= _MOST_TOLD:
                self._told.clear()
            self._told.add(text)
            self.announce(Notice(text, at=time.time()))

    def write_soon(self) -> None:
        """In memory nothing can be lost, so there the journal waits until someone asks."""
        if not self.archive.in_memory:
            self.chores.add("write", lambda: self.journal.attempt(self._write))

    def prune(
        self, seconds: float, owner: str | None = None, only: Container[str] | None = None
    ) -> Deleted:
        self.journal.flush_if_room()
        moment = time.time() - seconds
        idle = self.journal.read(lambda db: idle_since(db, moment, owner))
        return delete(self, Erasure([id for id in idle if only is None or id in only], moment))

    def trim(self) -> None:
        """Keep an archive in memory bounded. The caller's list still has the originals."""
        if self.archive.in_memory and self.archive.size() > MEMORY_ARCHIVE:
            run_erasure(self.archive, Erasure(self.journal.read(to_evict)))
            self.journal.note_deletion()

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        # The default budget is there to cut a bill, and a subscription has none.
        chosen = settings.chosen("budget")
        self.on_subscription = settings if chosen else override(settings, budget=0)

    def _index(self, give_way: Callable[[], bool]) -> None:
        """So that the next search finds little left to index."""
        if not (self.archive.in_memory or self._closed):
            self.journal.attempt(lambda: catch_up(self.archive, stop=give_way))
            with suppress(ArchiveError):  # now, since a disk that fills up has no room for it
                self.archive.checkpoint()

    def _write(self) -> None:
        if self.archive.path:
            reserve_room(self.archive.path)
        if (days := self.settings.archive.keep_days) and time.time() >= self._next_prune:
            self._next_prune = time.time() + _PRUNE_EVERY
            # Apart from the other chores, which a long one would hold up.
            self._pruning = threading.Thread(target=self._expire, args=[days], name="fanfold-prune")
            self._pruning.start()
        self.journal.flush()

    def _expire(self, days: float) -> None:
        try:
            self.prune(days * DAY)
        except ArchiveError as error:
            log.warning("Old conversations could not be pruned: %s", error)
