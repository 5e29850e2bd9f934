"""The conversations in use, kept in memory so that a request costs only what is new in it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from fanfold.archive.records import Identity, Note
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.engine.request.sizes import Counted, Reading
from fanfold.engine.request.transient import lasting_length
from fanfold.engine.state.history import History, links_of
from fanfold.engine.state.matching import NEAR, Known, end_key, end_of
from fanfold.errors import InputError
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import Fold
from fanfold.items import Item

# Bytes of JSON, which take up to three times that, and threads. The newest stays whatever its size.
MOST = 120_000_000, 1_000
MOST_AS_GUEST = 30_000_000, 5_000  # in someone else's program, with no archive to fall back on
_TRIED = 8  # of the threads that open alike, how many are compared in full
_MOST_ALIKE = 32  # of the threads that end alike
_FEW = 8  # messages; reading this many again is quicker than looking for a closer thread
_PROBES = 40  # that cost as much as reading one message


@dataclass(eq=False)
class Thread:
    """Nothing here is needed to build a valid view: a thread that is lost is read again."""

    owner: str
    history: History
    front: "Front"
    identity: Identity
    dialect: Dialect | None = None
    model: str = ""
    session: str | None = None
    fold: Fold | None = None
    outdated: Fold | None = None  # one that a rewrite made void, but whose pins still hold
    conversation: str | None = None  # known once it has been filed
    filed: bytes = b""  # the last link that it filed
    resumed_at: int = 0  # how much of its history another program, or an earlier run, had sent
    named: bool = False  # someone has asked for its id, so it is stored even as a side call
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
    _studied: tuple[bytes, int] = b"", 0  # the link and length of what the ledger has read

    @cached_property
    def ledger(self) -> Ledger:
        """Most conversations never need one."""
        return Ledger()

    @property
    def last_fold(self) -> Fold | None:
        """The newest that was sent, whether or not it still applies."""
        return self.outdated_for(self.fold) or self.fold

    def outdated_for(self, fold: Fold | None) -> Fold | None:
        """`outdated`, unless this fold was made after it."""
        outdated = self.outdated
        return None if fold and outdated and fold.number > outdated.number else outdated

    def ledger_for(self, history: History, length: int) -> Ledger:
        """A ledger that has read nothing but a start of these messages. Hold `ledger_lock`."""
        link, read = self._studied
        if read and not (read <= length and history.starts_with(link, read)):
            self.ledger = Ledger()
        self._studied = history.links[length - 1], length
        return self.ledger

    def known(self) -> Known:
        history = self.history
        items = history.items[: lasting_length(history.items)]
        place = history.links[len(items) - 1], len(items), end_of(items), items[:NEAR]
        return Known(self.identity, self.conversation, self.session, self.model, *place, self)


class Front(NamedTuple):
    """A request up to its first message."""

    lead: list[Item]
    snapshots: list[Any]  # of the instructions and that message
    opening: bytes  # the link after its first block, which is different for each owner


class _Place(NamedTuple):
    weight: int
    end_key: bytes


class Threads:
    def __init__(self, on_evict: Callable[[Thread], None], as_guest: bool) -> None:
        self.most_bytes, self._most_threads = MOST_AS_GUEST if as_guest else MOST
        self._alike: dict[tuple[bytes, bytes], _Alike] = {}  # by opening and caller
        self._opened: dict[bytes, Thread] = {}  # the latest by opening, whoever's it is
        self._endings: dict[bytes, dict[Thread, None]] = {}  # by end key, the most recent last
        self._latest: dict[str, Thread] = {}  # by owner
        self._places: OrderedDict[Thread, _Place] = OrderedDict()
        self._total = 0
        self._evicted: weakref.WeakSet[Thread] = weakref.WeakSet()  # a view may still hold one
        self._on_evict = on_evict
        self._lock = threading.RLock()

    def front(self, owner: str, request: Request) -> Front:
        latest = self._latest.get(owner)
        front = latest and latest.front
        if not front or front.snapshots != request.entries[: len(front.snapshots)]:
            return _read_front(owner, request)
        return front

    def read(
        self, owner: str, request: Request, front: Front, caller: bytes
    ) -> tuple[History, Thread | None]:
        """A request's history, and the thread whose root and first messages it was given."""
        lead = len(front.lead)
        entries = request.entries[lead:]
        with self._lock:
            alike = self._alike.get((front.opening, caller))
            base, same = alike.closest(entries) if alike else (self._opened.get(front.opening), 0)
            known = base.history if base else History(caller) if caller else History.empty(owner)
        same = same if alike else known.same_entries(entries)
        history = known.reread(request, lead, same)
        if base and not request.known_dialect and same:
            request.known_dialect = base.dialect
        if not history:
            raise InputError("the conversation has no messages")
        return history, base

    def continued(
        self, history: History, front: Front, caller: bytes, base: Thread | None
    ) -> Thread | None:
        """The caller's thread that a history extends, but for a prefill or a reminder."""
        with self._lock:
            if not (alike := self._alike.get((front.opening, caller))):
                return None
            thread = alike.extended_by(history)
            if base and base is not thread and base in self._places:
                own = base.identity.caller == caller
                return base if own and _replaces_the_end(history, base.history, thread) else thread
            return thread

    def ending_with(self, keys: Sequence[bytes]) -> list[Thread]:
        """For each of these end keys, the latest few threads."""
        with self._lock:
            endings = (self._endings.get(key, {}) for key in keys)
            return [thread for each in endings for thread in islice(reversed(each), _MOST_ALIKE)]

    def keep(
        self,
        thread: Thread,
        history: History,
        front: Front,
        identity: Identity,
        request: Request,
        session: str | None,
    ) -> Thread:
        """Move a thread on to a request. Returns it, or the one that has that history already."""
        lasting = history.items[: lasting_length(history.items)]
        key = end_key(History.empty(thread.owner).root, identity, lasting)
        weight = history.weights[-1] + sum(map(len, request.fields.raw.values()))
        weight += sum([len(item.raw) for item in front.lead])
        with self._lock:
            alike = self._alike.get((front.opening, identity.caller))
            thread = (alike and alike.holding(history)) or thread
            if thread in self._places:
                self._remove(thread)
            thread.history, thread.front, thread.identity = history, front, identity
            thread.dialect, thread.model = request.known_dialect, request.model
            thread.session = session or thread.session
            evicted = self._add(thread, _Place(weight, key))
        for gone in evicted:
            self._on_evict(gone)
        return thread

    def forget(self, which: Callable[[Thread], bool]) -> None:
        with self._lock:
            for thread in [t for t in chain(self._places, self._evicted) if which(t)]:
                thread.erased = True
                if thread in self._places:
                    self._remove(thread)

    def _add(self, thread: Thread, place: _Place) -> list[Thread]:
        """Returns the threads that had to make way."""
        if (group := (thread.front.opening, thread.identity.caller)) not in self._alike:
            self._alike[group] = _Alike()
        self._alike[group].add(thread)
        self._opened[thread.front.opening] = self._latest[thread.owner] = thread
        self._endings.setdefault(place.end_key, {})[thread] = None
        self._places[thread] = place
        self._total += place.weight
        evicted = []
        while len(self._places) > (1 if self._total > self.most_bytes else self._most_threads):
            evicted.append(oldest := next(iter(self._places)))
            self._remove(oldest)
            self._evicted.add(oldest)
        return evicted

    def _remove(self, thread: Thread) -> None:
        place, opening = self._places.pop(thread), thread.front.opening
        self._total -= place.weight
        if self._latest.get(thread.owner) is thread:
            del self._latest[thread.owner]
        if self._opened.get(opening) is thread:
            del self._opened[opening]
        del self._endings[place.end_key][thread]
        if not self._endings[place.end_key]:
            del self._endings[place.end_key]
        if not self._alike[opening, thread.identity.caller].remove(thread):
            del self._alike[opening, thread.identity.caller]


class _Alike:
    """A caller's threads that open alike. Behind a fixed greeting, that is all of them."""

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

    def holding(self, history: History) -> Thread | None:
        return self._heads.get(len(history), {}).get(history.links[-1])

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


def _read_front(owner: str, request: Request) -> Front:
    lead: list[Item] = []
    snapshots = []
    for index in range(len(request.entries)):
        item, snapshot = request.read(index)
        snapshots.append(snapshot)
        if item.role != "system":
            *_, opening = links_of(History.empty(owner).root, item)[:2]
            return Front(lead, snapshots, opening)
        lead.append(item)
    raise InputError("the conversation has no messages")
