"""The conversations in use, kept in memory so that a request costs only what is new in it."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from fanfold.archive.records import Note
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.engine.baseline import Baseline
from fanfold.engine.history import History, links_of
from fanfold.engine.sizes import Reading
from fanfold.errors import InputError
from fanfold.folding.fold import Fold
from fanfold.folding.ledger import Ledger
from fanfold.items import Item

MOST_BYTES = 100_000_000  # of JSON, over all threads; the newest stays whatever its size
MOST_THREADS = 5_000
_TRIED = 8  # of the threads that open alike, how many are compared in full


@dataclass(eq=False)
class Thread:
    """Nothing here is needed to build a valid view: a thread that is lost is read again."""

    owner: str
    history: History
    opening: bytes
    dialect: Dialect | None
    fold: Fold | None = None
    conversation: str | None = None  # known once it has been filed
    notes: dict[int, Note] = field(default_factory=dict)  # found since the fold was made
    looked_up: int = 0  # the history's length when the archive was last asked
    revision: int | None = None  # the journal's at that time
    reading: Reading | None = None
    stalled_at: int = 0  # the size at which a fold last would have freed too little
    explained_at: int | None = None  # the number of the fold under which a notice was last given
    erased: bool = False  # a reply that ends after a deletion must not file it again
    narration: Any = None  # the narrator's own record
    baseline: Baseline = field(default_factory=Baseline)
    ledger: Ledger = field(default_factory=Ledger)
    lock: threading.RLock = field(default_factory=threading.RLock)
    ledger_lock: threading.Lock = field(default_factory=threading.Lock)


class Threads:
    def __init__(self, on_evict: Callable[[Thread], None]) -> None:
        self._by_opening: dict[bytes, dict[Thread, None]] = {}
        self._weights: OrderedDict[Thread, int] = OrderedDict()
        self._total = 0
        self._on_evict = on_evict
        self._lock = threading.Lock()

    def follow(self, owner: str, request: Request) -> tuple[Thread, History, list[Item]]:
        """The request's thread, its history and its leading instructions."""
        empty = History.empty(owner)
        lead, first = _opening(request)
        *_, opening = islice(links_of(empty.root, first), 2)
        with self._lock:
            alike = list(reversed(self._by_opening.get(opening, ())))
        base, known, same = _closest(alike, request.entries[len(lead) :]) or (None, empty, 0)
        history = known.reread(request, len(lead), same)
        if base and not request.known_dialect and same:
            request.known_dialect = base.dialect
        if not history:
            raise InputError("the conversation has no messages")
        with self._lock:
            alike = list(self._by_opening.get(opening, ()))
            extended = (thread for thread in alike if history.extends(thread.history))
            thread = max(extended, key=lambda thread: len(thread.history), default=None)
            if not thread:  # a fork keeps a fold that could not be archived, if it applies
                inherited = base.fold if base and base.fold and not base.fold.archived else None
                thread = Thread(owner, history, opening, None, inherited)
            thread.history, thread.dialect = history, request.known_dialect
            evicted = self._keep(thread)
        for gone in evicted:
            self._on_evict(gone)
        return thread, history, lead

    def forget(self, which: Callable[[Thread], bool]) -> None:
        with self._lock:
            for thread in [thread for thread in self._weights if which(thread)]:
                thread.erased = True
                self._remove(thread)

    def _keep(self, thread: Thread) -> list[Thread]:
        self._remove(thread)
        self._by_opening.setdefault(thread.opening, {})[thread] = None
        self._weights[thread] = thread.history.weights[-1]
        self._total += self._weights[thread]
        evicted = []
        while len(self._weights) > (1 if self._total > MOST_BYTES else MOST_THREADS):
            evicted.append(next(iter(self._weights)))
            self._remove(evicted[-1])
        return evicted

    def _remove(self, thread: Thread) -> None:
        if thread in self._weights:
            self._total -= self._weights.pop(thread)
            del self._by_opening[thread.opening][thread]
            if not self._by_opening[thread.opening]:
                del self._by_opening[thread.opening]


def _opening(request: Request) -> tuple[list[Item], Item]:
    lead: list[Item] = []
    for index in range(len(request.entries)):
        item, _ = request.read(index)
        if item.role != "system":
            return lead, item
        lead.append(item)
    raise InputError("the conversation has no messages")


def _closest(alike: list[Thread], entries: Any) -> tuple[Thread, History, int] | None:
    """The thread that has the most of these entries unchanged, its history, and how many."""

    def may_continue(thread: Thread) -> bool:
        known = thread.history.snapshots
        probe = max(0, len(known) - 3)
        return len(known) <= len(entries) and entries[probe] == known[probe]

    if len(alike) > 1:
        likely = sorted(filter(may_continue, alike), key=lambda thread: -len(thread.history))
        alike = likely[:_TRIED] or alike[:_TRIED]
    histories = [(thread, thread.history) for thread in alike]
    compared = ((thread, history, history.same_entries(entries)) for thread, history in histories)
    return max(compared, key=lambda found: found[2], default=None)
