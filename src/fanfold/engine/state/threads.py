"""The conversations in use, kept in memory so that a request costs only what is new in it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from fanfold.archive.records import Note
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.engine.request.sizes import Counted, Reading
from fanfold.engine.request.transient import lasting_length
from fanfold.engine.state.history import History, links_of
from fanfold.errors import InputError
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import Fold
from fanfold.items import Item

# Bytes of JSON, which take up to three times that, and threads. The newest stays whatever its size.
MOST = 120_000_000, 1_000
MOST_AS_GUEST = 30_000_000, 5_000  # in someone else's program, with no archive to fall back on
_TRIED = 8  # of the threads that open alike, how many are compared in full
_FEW = 8  # messages; reading this many again is quicker than looking for a closer thread
_PROBES = 40  # that cost as much as reading one message


@dataclass(eq=False)
class Thread:
    """Nothing here is needed to build a valid view: a thread that is lost is read again."""

    owner: str
    history: History
    front: "_Front"
    dialect: Dialect | None
    fold: Fold | None = None
    conversation: str | None = None  # known once it has been filed
    notes: dict[int, Note] = field(default_factory=dict)  # found since the fold was made
    looked_up: int = 0  # the history's length when the archive was last asked
    revision: int | None = None  # the journal's at that time
    reading: Reading | None = None
    counted: Counted = field(default_factory=Counted)
    stalled_at: int = 0  # the size at which a fold last would have freed too little
    explained_at: int | None = None  # the number of the fold under which a notice was last given
    erased: bool = False  # a reply that ends after a deletion must not file it again
    narration: Any = None  # the narrator's own record
    lock: threading.RLock = field(default_factory=threading.RLock)
    ledger_lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def ledger(self) -> Ledger:
        """Most conversations never need one."""
        return Ledger()


class _Front(NamedTuple):
    """A request up to its first message."""

    lead: list[Item]
    snapshots: list[Any]  # of the instructions and that message
    opening: bytes  # the link after its first block, which is different for each owner


class Threads:
    def __init__(self, on_evict: Callable[[Thread], None], as_guest: bool) -> None:
        self.most_bytes, self._most_threads = MOST_AS_GUEST if as_guest else MOST
        self._alike: dict[bytes, _Alike] = {}  # by opening
        self._latest: dict[str, Thread] = {}  # by owner
        self._weights: OrderedDict[Thread, int] = OrderedDict()
        self._total = 0
        self._evicted: weakref.WeakSet[Thread] = weakref.WeakSet()  # a view may still hold one
        self._on_evict = on_evict
        self._lock = threading.RLock()

    def follow(self, owner: str, request: Request) -> tuple[Thread, History, list[Item]]:
        """The request's thread, its history and its leading instructions."""
        latest = self._latest.get(owner)
        front = latest and latest.front
        if not front or front.snapshots != request.entries[: len(front.snapshots)]:
            front = _read_front(owner, request)
        lead = len(front.lead)
        with self._lock:
            alike = self._alike.get(front.opening)
            base, same = alike.closest(request.entries[lead:]) if alike else (None, 0)
            known = base.history if base else History.empty(owner)
        history = known.reread(request, lead, same)
        if base and not request.known_dialect and same:
            request.known_dialect = base.dialect
        if not history:
            raise InputError("the conversation has no messages")
        with self._lock:
            alike = self._alike.get(front.opening)
            thread = alike.extended_by(history) if alike else None
            if base and base is not thread and base in self._weights:
                thread = base if _replaces_the_end(history, base.history, thread) else thread
            if thread:
                self._remove(thread)
            else:  # a fork keeps a fold that could not be archived, if it applies
                inherited = base.fold if base and base.fold and not base.fold.archived else None
                thread = Thread(owner, history, front, None, inherited)
            thread.history, thread.front, thread.dialect = history, front, request.known_dialect
            evicted = self._keep(thread, request)
        for gone in evicted:
            self._on_evict(gone)
        return thread, history, front.lead

    def forget(self, which: Callable[[Thread], bool]) -> None:
        with self._lock:
            for thread in [t for t in chain(self._weights, self._evicted) if which(t)]:
                thread.erased = True
                if thread in self._weights:
                    self._remove(thread)

    def _keep(self, thread: Thread, request: Request) -> list[Thread]:
        """Returns the threads that had to make way."""
        opening = thread.front.opening
        if opening not in self._alike:
            self._alike[opening] = _Alike()
        self._alike[opening].add(thread)
        self._latest[thread.owner] = thread
        weight = thread.history.weights[-1] + sum(map(len, request.fields.raw.values()))
        for item in thread.front.lead:
            weight += len(item.raw)
        self._weights[thread] = weight
        self._total += weight
        evicted = []
        while len(self._weights) > (1 if self._total > self.most_bytes else self._most_threads):
            evicted.append(oldest := next(iter(self._weights)))
            self._remove(oldest)
            self._evicted.add(oldest)
        return evicted

    def _remove(self, thread: Thread) -> None:
        self._total -= self._weights.pop(thread)
        if self._latest.get(thread.owner) is thread:
            del self._latest[thread.owner]
        if not self._alike[thread.front.opening].remove(thread):
            del self._alike[thread.front.opening]


class _Alike:
    """The threads that open with the same words. Behind a fixed greeting, that is all of them."""

    def __init__(self) -> None:
        self._used: dict[Thread, None] = {}  # the most recent last
        self._heads: dict[int, dict[bytes, Thread]] = {}  # by length, then by the last link

    def add(self, thread: Thread) -> None:
        links = thread.history.links
        self._used[thread] = None
        self._heads.setdefault(len(links), {})[links[-1]] = thread

    def remove(self, thread: Thread) -> int:
        """Returns how many are left."""
        links = thread.history.links
        del self._used[thread], self._heads[len(links)][links[-1]]
        if not self._heads[len(links)]:
            del self._heads[len(links)]
        return len(self._used)

    def extended_by(self, history: History) -> Thread | None:
        """The longest thread that this history starts with."""
        for length in self._lengths(len(history)):
            heads = self._heads[length]
            if thread := heads.get(history.links[length - 1]):
                return thread
            for link in history.earlier_links(length - 1):
                if thread := heads.get(link):
                    return thread
        return None

    def closest(self, entries: Sequence[Any]) -> tuple[Thread | None, int]:
        """A thread that has as many of these entries unchanged as any, or nearly, and how many."""
        best, most = None, 0
        for thread in self._candidates(entries):
            if len(thread.history.snapshots) > most and thread is not best:
                same = thread.history.same_entries(entries)
                best, most = (thread, same) if same > most or not best else (best, most)
            if len(entries) - most <= _FEW:
                break
        return best, most

    def _candidates(self, entries: Sequence[Any]) -> Iterator[Thread]:
        def may_continue(thread: Thread) -> bool:
            known = thread.history.snapshots
            probe = max(0, len(known) - 3)
            return len(known) <= len(entries) and known[probe] == entries[probe]

        recent = reversed(self._used)
        yield next(recent)
        shorter = chain.from_iterable(self._heads[n].values() for n in self._lengths(len(entries)))
        yield from islice(filter(may_continue, islice(shorter, _PROBES * len(entries))), _TRIED)
        yield from islice(recent, _TRIED)

    def _lengths(self, most: int) -> list[int]:
        return sorted([length for length in self._heads if length <= most], reverse=True)


def _replaces_the_end(history: History, earlier: History, extended: Thread | None) -> bool:
    """Whether only a prefill or a reminder is missing, and no other thread is as close."""
    lasting = lasting_length(earlier.items)
    return (
        len(history) >= len(earlier)
        and not (extended and len(extended.history) >= lasting)
        and history.starts_with(earlier.links[lasting - 1], lasting)
    )


def _read_front(owner: str, request: Request) -> _Front:
    lead: list[Item] = []
    snapshots = []
    for index in range(len(request.entries)):
        item, snapshot = request.read(index)
        snapshots.append(snapshot)
        if item.role != "system":
            *_, opening = links_of(History.empty(owner).root, item)[:2]
            return _Front(lead, snapshots, opening)
        lead.append(item)
    raise InputError("the conversation has no messages")
