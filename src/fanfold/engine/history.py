"""A request's messages as items, with the hash chain that identifies them."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from fanfold.dialects.request import Request
from fanfold.items import Item, Part

# goose moves this note to a new place in every request.
_MOVING_OPEN, _MOVING_CLOSE = "<info-msg>", "</info-msg>"
_MOVING = re.compile(rf"{_MOVING_OPEN}(?:(?!{_MOVING_OPEN}).)*?{_MOVING_CLOSE}", re.DOTALL)
_UNSETTLED = 4  # clients move cache markers over their last few messages
_ITEM_OVERHEAD = 300  # bytes


class History(msgspec.Struct, frozen=True, eq=False):
    """Positions count items, and leave out the leading instructions."""

    root: bytes  # the link before the first message, different for each owner
    items: list[Item] = []
    links: list[bytes] = []
    places: list[int] = []  # each item's index among the entries that follow the instructions
    snapshots: list[Any] = []  # those entries, as they were when read
    weights: list[int] = []  # the bytes held, up to and including each item
    summaries: tuple[int, ...] = ()  # where the provider's own compaction blocks are

    @classmethod
    def empty(cls, owner: str) -> "History":
        return cls(_hash(b"", owner))

    def __len__(self) -> int:
        return len(self.items)

    def same_entries(self, entries: Sequence[Any]) -> int:
        """How many of these entries are unchanged. Comparing is far cheaper than reading."""
        known = self.snapshots
        end = min(len(known), len(entries))
        same = max(0, end - _UNSETTLED)
        if entries[:same] != known[:same]:
            same = 0
        return next((at for at in range(same, end) if entries[at] != known[at]), end)

    def reread(self, request: Request, lead: int, same: int) -> "History":
        """The request's history. Its first `same` entries after `lead` are as they are here."""
        keep = min(same, len(self))
        while keep and self.places[keep - 1] >= same:
            keep -= 1
        items, links = self.items[:keep], self.links[:keep]
        places, weights = self.places[:keep], self.weights[:keep]
        snapshots = self.snapshots[:same]
        summaries = [position for position in self.summaries if position < keep]
        for place in range(same, len(request.entries) - lead):
            item, snapshot = request.read(lead + place)
            snapshots.append(snapshot)
            if item.parts and all(map(_moves, item.parts)):
                continue
            *_, link = links_of(links[-1] if links else self.root, item)
            position = len(items)
            if position < len(self) and self.items[position].parts == item.parts:
                item.tokens = self.items[position].tokens
            if item.has("summary"):
                summaries.append(position)
            weights.append((weights[-1] if weights else 0) + len(item.raw) + _ITEM_OVERHEAD)
            items.append(item)
            links.append(link)
            places.append(place)
        return History(self.root, items, links, places, snapshots, weights, tuple(summaries))

    def earlier_links(self, position: int) -> list[bytes]:
        """A user's message may gain blocks after it was sent. These were its links before."""
        item = self.items[position]
        if item.role != "user" or len(item.parts) < 2:
            return []
        return list(links_of(self.links[position - 1] if position else self.root, item))[1:-1]

    def anchors(self, start: int) -> list[bytes]:
        """The links of every earlier request that ended at this position or later."""
        earlier = (link for at in range(start, len(self)) for link in self.earlier_links(at))
        return [*self.links[start:], *earlier]

    def starts_with(self, anchor: bytes, length: int) -> bool:
        last = length - 1
        return 0 <= last < len(self) and (
            self.links[last] == anchor or anchor in self.earlier_links(last)
        )

    def extends(self, other: "History") -> bool:
        return self.starts_with(other.links[-1], len(other))


def links_of(link: bytes, item: Item) -> Iterator[bytes]:
    """The chain after the message's role, and then after each of its blocks."""
    yield (link := _hash(link, item.role))
    for part in item.parts:
        # Clients drop old thinking, and that doesn't make it another conversation.
        if part.kind != "thinking" and not _moves(part):
            yield (link := _hash(link, part.kind, part.id, part.name, _settled(part.text)))


def _moves(part: Part) -> bool:
    return part.kind == "text" and _MOVING_OPEN in part.text and not _settled(part.text)


def _settled(text: str) -> str:
    return (_MOVING.sub("", text) if _MOVING_OPEN in text else text).strip()


def _hash(link: bytes, *texts: str) -> bytes:
    return hashlib.sha256(link + "\0".join(texts).encode()).digest()[:16]
