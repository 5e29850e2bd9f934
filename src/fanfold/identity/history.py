"""A request's messages as items, with the hash chain that identifies them."""

import bisect
import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import msgspec

from fanfold.concurrency import with_pauses
from fanfold.dialects.request import Request
from fanfold.items import Item, Part

# goose moves this note to a new place in every request.
_MOVING_OPEN, _MOVING_CLOSE = "<info-msg>", "</info-msg>"
_MOVING_MARK = b"info-msg"  # some encoders escape the angle brackets
_MOVING = re.compile(rf"{_MOVING_OPEN}(?:(?!{_MOVING_OPEN}).)*?{_MOVING_CLOSE}", re.DOTALL)
_STRETCH = 256  # entries compared in one go; only the stretch that differs is gone through singly
_ITEM_OVERHEAD = 300  # bytes


class History(msgspec.Struct, frozen=True, eq=False):
    """Positions count items, and leave out the leading instructions."""

    root: bytes  # the link before the first message, different for each owner and caller
    items: list[Item] = []
    links: list[bytes] = []
    places: list[int] = []  # each item's index among the entries that follow the instructions
    snapshots: list[Any] = []  # those entries, as they were when read
    weights: list[int] = []  # the bytes held and the tokens of media, up to and including each item
    summaries: tuple[int, ...] = ()  # where the provider's own compaction blocks are

    @staticmethod
    @lru_cache(maxsize=256)
    def empty(owner: str) -> "History":
        return History(_hash(b"", owner))

    def __len__(self) -> int:
        return len(self.items)

    def most_tokens(self, start: int) -> int:
        """An upper bound for the items from a position on, since a token is at least a byte."""
        weight = self.weights[-1] - (self.weights[start - 1] if start else 0)
        return weight - _ITEM_OVERHEAD * (len(self.items) - start)

    def same_entries(self, entries: Sequence[Any]) -> int:
        """How many of these entries are unchanged. Comparing is far cheaper than reading."""
        known = self.snapshots
        end = min(len(known), len(entries))
        for start in range(0, end, _STRETCH):
            stop = min(start + _STRETCH, end)
            if known[start:stop] != entries[start:stop]:
                return next((at for at in range(start, stop) if known[at] != entries[at]), start)
        return end

    def reread(self, request: Request, lead: int, same: int) -> "History":
        """The request's history. Its first `same` entries after `lead` are as they are here."""
        keep = bisect.bisect_left(self.places, same)
        items, links = self.items[:keep], self.links[:keep]
        places, weights = self.places[:keep], self.weights[:keep]
        snapshots = self.snapshots[:same]
        summaries = self.summaries[: bisect.bisect_left(self.summaries, keep)]
        link, weight = (links[-1], weights[-1]) if keep else (self.root, 0)
        for place in with_pauses(same, len(request.entries) - lead):
            item, snapshot = request.read(lead + place)
            snapshots.append(snapshot)
            if _MOVING_MARK in item.raw and item.parts and all(map(_moves, item.parts)):
                continue
            position = len(items)
            if position < len(self.items) and self.items[position].parts == item.parts:
                item.tokens = self.items[position].tokens
            weight += len(item.raw) + _ITEM_OVERHEAD
            for part in item.parts:
                weight += part.tokens
                if part.kind == "summary" and position not in summaries[-1:]:
                    summaries += (position,)
            items.append(item)
            links.append(link := links_of(link, item)[-1])
            places.append(place)
            weights.append(weight)
        return History(self.root, items, links, places, snapshots, weights, summaries)

    def rooted(self, root: bytes) -> "History":
        """The same messages in another caller's chain."""
        if root == self.root:
            return self
        links = accumulate(self.items, lambda link, item: links_of(link, item)[-1], initial=root)
        return msgspec.structs.replace(self, root=root, links=list(links)[1:])

    def shared_with(self, other: "History") -> int:
        """How many messages the two start with alike."""
        both = range(min(len(self), len(other)))
        return bisect.bisect_left(both, True, key=lambda at: self.links[at] != other.links[at])

    def earlier_links(self, position: int) -> list[bytes]:
        """A user's message may gain blocks after it was sent. These were its links before."""
        item = self.items[position]
        if item.role != "user" or len(item.parts) < 2:
            return []
        return links_of(self.links[position - 1] if position else self.root, item)[1:-1]

    def anchors(self, start: int, end: int) -> list[bytes]:
        """The links of every earlier request that ended at one of these positions."""
        earlier = (link for at in range(start, end) for link in self.earlier_links(at))
        return [*self.links[start:end], *earlier]

    def starts_with(self, anchor: bytes, length: int) -> bool:
        last = length - 1
        return 0 <= last < len(self) and (
            self.links[last] == anchor or anchor in self.earlier_links(last)
        )

    def extends(self, other: "History") -> bool:
        return self.starts_with(other.links[-1], len(other))


def links_of(link: bytes, item: Item) -> list[bytes]:
    """The chain after the message's role, and then after each of its blocks."""
    links = [_hash(link, item.role)]
    for part in item.parts:
        # Clients drop old thinking, and that doesn't make it another conversation.
        if part.kind != "thinking" and not _moves(part):
            said = f"{part.kind}\0{part.id}\0{part.name}\0{_settled(part.text)}"
            links.append(_hash(links[-1], said))
    return links


def _moves(part: Part) -> bool:
    return part.kind == "text" and _MOVING_OPEN in part.text and not _settled(part.text)


def _settled(text: str) -> str:
    return (_MOVING.sub("", text) if _MOVING_OPEN in text else text).strip()


def _hash(link: bytes, text: str) -> bytes:
    return hashlib.sha256(link + text.encode()).digest()[:16]
