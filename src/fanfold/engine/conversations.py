"""The conversations in use, kept in memory so that a request costs only what is new in it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from fanfold.archive.records import Identity
from fanfold.dialects import Dialect
from fanfold.dialects.request import Request
from fanfold.engine.ledgers import LedgerSlot
from fanfold.engine.lookup import ArchiveReader, KnownFolds
from fanfold.engine.sizes import Counted, ReportedSize
from fanfold.errors import InputError
from fanfold.identity.announced import AnnouncedId
from fanfold.identity.history import History, links_of
from fanfold.identity.matching import NEAR, KnownConversation, end_key, end_of
from fanfold.identity.rewrites import stable_length
from fanfold.items import Item

# Bytes of JSON, which take up to three times that, and conversations. The newest always stays.
MOST = 120_000_000, 1_000
MOST_AS_GUEST = 30_000_000, 5_000  # in someone else's program, with no archive to fall back on
_TRIED = 8  # of the conversations that open alike, how many are compared in full
_MOST_ALIKE = 32  # of the conversations that open or end alike
_FEW = 8  # messages; reading this many again is quicker than looking for a closer conversation
_PROBES = 40  # that cost as much as reading one message


@dataclass(eq=False)
class LiveConversation:
    """A conversation in memory. One that is evicted is read from the archive again.

    `lock` is held while a request finds or makes its fold. Other threads set single values.
    """

    owner: str
    history: History
    front: "Front"
    identity: Identity
    folds: KnownFolds = field(default_factory=KnownFolds)
    id: str | None = None  # known once it has been stored
    announced: AnnouncedId = field(default_factory=AnnouncedId)
    stored_head: bytes = b""  # the last link that it stored
    resumed_at: int = 0  # how much of its history another program, or an earlier run, had sent
    dialect: Dialect | None = None
    model: str = ""
    session: str | None = None
    named: bool = False  # someone has asked for its id, so it is stored even as a side call
    erased: bool = False  # a reply that ends after a deletion must not store it again
    report: ReportedSize | None = None
    counted: Counted = field(default_factory=Counted)
    ledger: LedgerSlot = field(default_factory=LedgerSlot)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def move_to(
        self,
        history: History,
        front: "Front",
        identity: Identity,
        request: Request,
        session: str | None,
    ) -> None:
        self.history, self.front, self.identity = history, front, identity
        self.dialect, self.model = request.known_dialect, request.model
        self.session = session or self.session

    def note_stored(self, id: str, head: bytes | None = None) -> None:
        self.id, self.stored_head = id, head or self.stored_head
        self.announced.note_stored(head)

    @property
    def expected_id(self) -> str | None:
        """Its id once all that it has waiting is stored."""
        return self.announced.expected or self.id

    def note_report(self, report: ReportedSize) -> None:
        self.report = report

    def name(self) -> None:
        self.named = True

    def erase(self) -> None:
        self.erased = True

    def look_up(self, reader: ArchiveReader, history: History, dialect: Dialect) -> None:
        self.folds.look_up(reader, self.id, history, dialect, bool(self.identity.rewrites))

    def is_up_to_date(self, reader: ArchiveReader, history: History) -> bool:
        rewritten = bool(self.identity.rewrites)
        return self.folds.is_up_to_date(reader.archive, self.id, history, rewritten)

    def known(self) -> KnownConversation:
        history = self.history
        items = history.items[: stable_length(history.items)]
        place = history.links[len(items) - 1], len(items), end_of(items), items[:NEAR]
        return KnownConversation(self.identity, self.id, self.session, self.model, *place, self)


class Front(NamedTuple):
    """A request up to its first message."""

    lead: list[Item]
    snapshots: list[Any]  # of the instructions and that message
    opening: bytes  # the link after its first block, which is different for each owner


class _Place(NamedTuple):
    weight: int
    end_key: bytes


class ConversationCache:
    """Finds the live conversation that a request extends, and evicts those used longest ago."""

    def __init__(self, on_evict: Callable[[LiveConversation], None], as_guest: bool) -> None:
        self.most_bytes, self._most_conversations = MOST_AS_GUEST if as_guest else MOST
        self._alike: dict[tuple[bytes, bytes], _Alike] = {}  # by opening and caller
        self._opened: dict[bytes, LiveConversation] = {}  # the latest by opening, whoever's it is
        self._endings: dict[
            bytes, dict[LiveConversation, None]
        ] = {}  # by end key, the most recent last
        self._latest: dict[str, LiveConversation] = {}  # by owner
        self._places: OrderedDict[LiveConversation, _Place] = OrderedDict()
        self._total = 0
        self._evicted: weakref.WeakSet[LiveConversation] = (
            weakref.WeakSet()
        )  # a view may still hold one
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
    ) -> tuple[History, LiveConversation | None]:
        """A request's history, and the conversation whose root and first messages it was given."""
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
        self, history: History, front: Front, caller: bytes, base: LiveConversation | None
    ) -> LiveConversation | None:
        """The caller's conversation that a history extends, but for a prefill or a reminder."""
        with self._lock:
            if not (alike := self._alike.get((front.opening, caller))):
                return None
            live = alike.extended_by(history)
            if base and base is not live and base in self._places:
                own = base.identity.caller == caller
                return base if own and _replaces_the_end(history, base.history, live) else live
            return live

    def ending_with(self, keys: Sequence[bytes]) -> list[LiveConversation]:
        """For each of these end keys, the latest few conversations."""
        with self._lock:
            endings = (self._endings.get(key, {}) for key in keys)
            return [live for each in endings for live in islice(reversed(each), _MOST_ALIKE)]

    def unstored_kin(self, history: History, front: Front, caller: bytes) -> list[LiveConversation]:
        """The caller's conversations that a history may branch from, and the archive lacks."""
        with self._lock:
            alike = self._alike.get((front.opening, caller))
            return (
                [live for live in alike.latest() if _is_unstored_kin(live, history)]
                if alike
                else []
            )

    def keep(
        self,
        live: LiveConversation,
        history: History,
        front: Front,
        identity: Identity,
        request: Request,
        session: str | None,
    ) -> LiveConversation:
        """Moves a conversation on to a request. Returns it, or one with that history already."""
        lasting = history.items[: stable_length(history.items)]
        key = end_key(History.empty(live.owner).root, identity, lasting)
        weight = history.weights[-1] + sum(map(len, request.fields.raw.values()))
        weight += sum([len(item.raw) for item in front.lead])
        with self._lock:
            alike = self._alike.get((front.opening, identity.caller))
            live = (alike and alike.holding(history)) or live
            if live in self._places:
                self._remove(live)
            live.move_to(history, front, identity, request, session)
            evicted = self._add(live, _Place(weight, key))
        for gone in evicted:
            self._on_evict(gone)
        return live

    def forget(self, which: Callable[[LiveConversation], bool]) -> None:
        with self._lock:
            for live in [t for t in chain(self._places, self._evicted) if which(t)]:
                live.erase()
                if live in self._places:
                    self._remove(live)

    def _add(self, live: LiveConversation, place: _Place) -> list[LiveConversation]:
        """Returns the conversations that were evicted."""
        if (group := (live.front.opening, live.identity.caller)) not in self._alike:
            self._alike[group] = _Alike()
        self._alike[group].add(live)
        self._opened[live.front.opening] = self._latest[live.owner] = live
        self._endings.setdefault(place.end_key, {})[live] = None
        self._places[live] = place
        self._total += place.weight
        evicted = []
        while len(self._places) > (
            1 if self._total > self.most_bytes else self._most_conversations
        ):
            evicted.append(oldest := next(iter(self._places)))
            self._remove(oldest)
            self._evicted.add(oldest)
        return evicted

    def _remove(self, live: LiveConversation) -> None:
        place, opening = self._places.pop(live), live.front.opening
        self._total -= place.weight
        if self._latest.get(live.owner) is live:
            del self._latest[live.owner]
        if self._opened.get(opening) is live:
            del self._opened[opening]
        del self._endings[place.end_key][live]
        if not self._endings[place.end_key]:
            del self._endings[place.end_key]
        if not self._alike[opening, live.identity.caller].remove(live):
            del self._alike[opening, live.identity.caller]


class _Alike:
    """A caller's conversations that open alike. Behind a fixed greeting, that is all of them."""

    def __init__(self) -> None:
        self._used: dict[LiveConversation, None] = {}  # the most recent last
        self._heads: dict[
            int, dict[bytes, LiveConversation]
        ] = {}  # by length, then by the last link

    def add(self, live: LiveConversation) -> None:
        links = live.history.links
        self._used[live] = None
        self._heads.setdefault(len(links), {})[links[-1]] = live

    def remove(self, live: LiveConversation) -> int:
        """Returns how many are left."""
        links = live.history.links
        del self._used[live], self._heads[len(links)][links[-1]]
        if not self._heads[len(links)]:
            del self._heads[len(links)]
        return len(self._used)

    def latest(self) -> Iterator[LiveConversation]:
        return islice(reversed(self._used), _MOST_ALIKE)

    def holding(self, history: History) -> LiveConversation | None:
        return self._heads.get(len(history), {}).get(history.links[-1])

    def extended_by(self, history: History) -> LiveConversation | None:
        """The longest conversation that this history starts with."""
        for length in self._lengths(len(history)):
            heads = self._heads[length]
            if live := heads.get(history.links[length - 1]):
                return live
            for link in history.earlier_links(length - 1):
                if live := heads.get(link):
                    return live
        return None

    def closest(self, entries: Sequence[Any]) -> tuple[LiveConversation | None, int]:
        """One that has as many of these entries unchanged as any, or nearly, and how many."""
        best, most = None, 0
        for live in self._candidates(entries):
            if len(live.history.snapshots) > most and live is not best:
                same = live.history.same_entries(entries)
                best, most = (live, same) if same > most or not best else (best, most)
            if len(entries) - most <= _FEW:
                break
        return best, most

    def _candidates(self, entries: Sequence[Any]) -> Iterator[LiveConversation]:
        def may_continue(live: LiveConversation) -> bool:
            known = live.history.snapshots
            probe = max(0, len(known) - 3)
            return len(known) <= len(entries) and known[probe] == entries[probe]

        recent = reversed(self._used)
        yield next(recent)
        shorter = chain.from_iterable(self._heads[n].values() for n in self._lengths(len(entries)))
        yield from islice(filter(may_continue, islice(shorter, _PROBES * len(entries))), _TRIED)
        yield from islice(recent, _TRIED)

    def _lengths(self, most: int) -> list[int]:
        return sorted([length for length in self._heads if length <= most], reverse=True)


def _replaces_the_end(
    history: History, earlier: History, extended: LiveConversation | None
) -> bool:
    """Whether only a prefill or a reminder is missing, and no other is as close."""
    lasting = stable_length(earlier.items)
    return (
        len(history) >= len(earlier)
        and not (extended and len(extended.history) >= lasting)
        and history.starts_with(earlier.links[lasting - 1], lasting)
    )


def _is_unstored_kin(live: LiveConversation, history: History) -> bool:
    """Kin have the same first request, and not only the same examples or greeting."""
    links, length = live.history.links, max(1, min(live.identity.began, len(history)))
    same = links[length - 1 : length] == history.links[length - 1 : length]
    return same and live.stored_head != links[-1]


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
