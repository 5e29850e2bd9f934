"""Indexes what the user and the assistant said, in passages that are short enough to quote."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from fanfold.archive.search.query import Query
from fanfold.archive.search.ranking import Ranking, rarity
from fanfold.archive.search.segments import Segment, SegmentBuilder
from fanfold.folding.analysis.speakers import spans_of, user_words
from fanfold.folding.rules import stems, withdrawals_in
from fanfold.identity.history import History
from fanfold.items import Item
from fanfold.text import DATE

MOST_INDEXED = 8_000_000  # characters of one history, the newest
_MOST_CACHED = 3 * MOST_INDEXED
_LONGEST = 700  # characters of a passage
_RARE = 3  # passages; a word in no more of the user's ties a later one to a rule
# All that is left, or else up to the end of a line, a sentence or a word.
_PASSAGE = re.compile(
    rf"\S(?:.{{0,{_LONGEST}}}\Z|.{{200,{_LONGEST}}}(?:\n|[.!?。](?=\s))|.{{200,{_LONGEST}}}\s"
    rf"|.{{0,{_LONGEST}}})",
    re.DOTALL,
)
# A time that a client put at the start of a message, in brackets or on a line of its own.
_STAMP = re.compile(
    rf"[\[(<](?P<enclosed>[^\n\])>]{{0,30}}(?:{DATE})[^\n\])>]{{0,25}})[\])>]"
    rf"|(?:(?:current |today's )?(?:date|time|sent)[^\n:]{{0,12}}: )?"
    rf"(?P<alone>(?:{DATE})[^\n]{{0,16}})\n",
    re.IGNORECASE,
)
_DATE = re.compile(DATE, re.IGNORECASE)

Times = Mapping[int, float]  # when messages came, by their positions


class Quote(NamedTuple):
    """A passage of one message."""

    position: int
    by_user: bool
    text: str
    opens: bool  # it is the start of its message
    closes: bool
    date: str  # the latest that the conversation itself has given, or else the day it came, or ""


class Match(NamedTuple):
    """A passage that a query found."""

    number: int  # among the index's quotes
    share: float  # of the query's weight, that it and its neighbours account for


class Matches(NamedTuple):
    best: list[Match]
    rarest: float  # the weight of the most telling word that any passage has
    unknown: float  # the share of the query's weight in words that none has
    unique: float  # the share that a word would have if one passage alone had it


class QuoteIndex:
    """The passages of a stretch of one history. It never changes, so branches can share it."""

    def __init__(
        self, items: Sequence[Item], new: range, times: Times, earlier: "QuoteIndex | None"
    ) -> None:
        """`earlier` is the index of the messages before the `new` ones."""
        self.end = new.stop
        self.quotes: list[Quote] = list(earlier.quotes) if earlier else []
        self.withdrawals: list[int] = list(earlier.withdrawals) if earlier else []
        self._holders: dict[str, tuple[int, ...]] = dict(earlier._holders) if earlier else {}
        self._date: str = earlier._date if earlier else ""
        self._segments: list[Segment] = earlier._segments[:-1] if earlier else []
        # A client that stamps messages does so from the first. A later date is a pasted one.
        stamped = bool(_stamp_of(next(filter(None, map(user_words, items)), "")))
        for position in new:
            self._read(position, items[position], times.get(position), stamped)
        self._segments += self._indexed(items, self._segments[-1].end if self._segments else 0)
        self.size = sum(len(quote.text) for quote in self.quotes)

    def search(self, query: Query, most: int) -> Matches:
        ranking = Ranking(query)
        for segment in self._segments:
            ranking.add("", segment, segment.end)
        best = ranking.best(most)[:most]
        whole = sum(ranking.weights) or 1
        known = [
            weight for weight, found in zip(ranking.weights, ranking.found, strict=True) if found
        ]
        matches = [Match(candidate.key, candidate.score / whole) for candidate in best]
        unique = rarity(1, len(self.quotes)) / whole
        return Matches(matches, max(known, default=0), 1 - sum(known) / whole, unique)

    def echoes(self, rule: str, after: int) -> Iterator[tuple[int, str]]:
        """The user's later passages that share a rare word with a rule, each with that word."""
        for word in stems([rule]):
            if len(holders := self._holders.get(word, ())) <= _RARE:
                yield from ((number, word) for number in holders if number > after)

    def _read(self, position: int, item: Item, at: float | None, stamped: bool) -> None:
        said, by_user = said_in(item), item.role == "user"
        self._date = (stamped and _stamp_of(said)) or _notified_date(item, said) or self._date
        date = self._date or (time.strftime("%Y-%m-%d", time.localtime(at)) if at else "")
        texts = _PASSAGE.findall(said)
        for count, text in enumerate(texts, 1):
            if by_user:
                self._note_users(len(self.quotes), text)
            ends = count == 1, count == len(texts)
            self.quotes.append(Quote(position, by_user, text.strip(), *ends, date))

    def _note_users(self, number: int, text: str) -> None:
        if any(withdrawals_in(text)):
            self.withdrawals.append(number)
        for word in stems([text]):
            if len(holders := self._holders.get(word, ())) <= _RARE and (
                len(word) > 3 or not word.isascii()
            ):
                self._holders[word] = (*holders, number)

    def _indexed(self, items: Sequence[Item], first: int) -> Iterator[Segment]:
        """A passage is also found by its speaker's name and its date."""
        builder = SegmentBuilder(first)
        for number, quote in enumerate(self.quotes[first:], first + 1):
            builder.add_passage(f"{items[quote.position].name} {quote.date} {quote.text}")
            if builder.full:
                yield builder.finish()
                builder = SegmentBuilder(number)
        yield builder.finish()


class QuoteIndexCache:
    """The indexes of the folds in use. A later fold's extends that of the one before."""

    def __init__(self, find_times: Callable[[Sequence[bytes]], Times | None]) -> None:
        self._find_times = find_times
        self._indexes: LRUCache[tuple[bytes, int, int], QuoteIndex]
        self._indexes = LRUCache(_MOST_CACHED, lambda index: min(index.size + 10_000, _MOST_CACHED))
        self._lock = threading.Lock()

    def of(self, history: History, start: int, end: int) -> QuoteIndex:
        key = history.links[end - 1], start, end
        with self._lock:
            if index := self._indexes.get(key):
                return index
            starts = [
                (link, first, last)
                for link, first, last in self._indexes
                if first == start and last < end and history.links[last - 1] == link
            ]
            earlier = self._indexes.pop(max(starts, key=lambda key: key[2])) if starts else None
        if earlier and earlier.size > 2 * MOST_INDEXED:
            earlier = None
        new = range(earlier.end if earlier else _newest(history.items, start, end), end)
        times = self._find_times(history.links[new.start : end]) or {}
        index = QuoteIndex(history.items, new, times, earlier)
        with self._lock:
            self._indexes[key] = index
        return index

    def clear(self) -> None:
        with self._lock:
            self._indexes.clear()


def said_in(item: Item) -> str:
    """What the user typed or the assistant wrote in a message: no call, result or notice."""
    if item.role == "assistant":
        return "\n".join(part.text for part in item.parts if part.kind == "text")
    return user_words(item) if item.role == "user" else ""


def _newest(items: Sequence[Item], start: int, end: int) -> int:
    """Where the messages begin that one index has room for."""
    left = MOST_INDEXED
    while end > start and left > 0:
        end -= 1
        left -= sum(len(part.text) for part in items[end].parts if part.kind == "text")
    return end


def _stamp_of(said: str) -> str:
    """The time at the start of a message, unless it is a log, whose next line has one too."""
    if not (stamp := _STAMP.match(said)) or _STAMP.match(said, said.find("\n") + 1 or len(said)):
        return ""
    return (stamp["enclosed"] or stamp["alone"]).strip()


def _notified_date(item: Item, said: str) -> str:
    if item.role != "user" or [part.text for part in item.parts] == [said]:
        return ""  # it holds no notice
    notices = (span.text for span in spans_of(item) if span.topic == "date")
    return next((date[0] for date in map(_DATE.search, notices) if date), "")
