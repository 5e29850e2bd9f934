"""The index of a run of messages: each of its words, and the messages that have it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import msgspec

from fanfold.archive.search.query import Term
from fanfold.archive.search.texts import sections, source_of, whole_text
from fanfold.archive.search.words import JOINT, pairs, plain, tokens_in
from fanfold.folding.analysis.tool_calls import action_in
from fanfold.items import Item
from fanfold.text import one_line

MAX_MESSAGES = 255  # an offset is one byte, and the last value is the separator
MAX_TEXT = 600_000  # characters, after which a segment takes no further message
_SEPARATOR = b"\xff"
_MAX_COUNTED = 4  # repeats of a word in one message
_SLICE = 100_000  # characters split at a time, so that other threads get their turn


class Lexicon(msgspec.Struct, array_like=True, dict=True):
    """Words on lines, so that one `find` also sees inside them.

    For each word, `postings` has the offsets of its messages, once for each occurrence.
    """

    words: bytes
    postings: bytes

    @classmethod
    def of(cls, postings: dict[str, bytearray]) -> "Lexicon":
        words = sorted(postings)
        lines = "\n".join(["", *words, ""]).encode()
        return cls(lines, _SEPARATOR.join(map(postings.__getitem__, words)))

    def find(self, term: Term) -> dict[float, bytes]:
        """The postings of the words that match, by what the match is worth."""
        needle = (f"\n{term.root}\n" if term.whole else term.root).encode()
        words, found = self.words, defaultdict(list)
        end, line = 0, -1
        while (at := words.find(needle, end)) >= 0:
            start = words.rfind(b"\n", 0, at + 1) + 1
            line += words.count(b"\n", end, start)
            end = words.find(b"\n", start)
            if worth := term.worth(words[start:end].decode()):
                found[worth].append(self._lists[line])
        return {worth: b"".join(lists) for worth, lists in found.items()}

    @cached_property
    def _lists(self) -> list[bytes]:
        return self.postings.split(_SEPARATOR)


class Index(msgspec.Struct, array_like=True):
    words: Lexicon
    compounds: Lexicon

    @classmethod
    def of(cls, tokens: dict[str, bytearray]) -> "Index":
        compounds = {token: tokens[token] for token in filter(JOINT.search, tokens)}
        words = defaultdict(bytearray, tokens)
        for compound, postings in compounds.items():
            del words[compound]
            for word in set(JOINT.split(compound)):
                words[word] += postings
        return cls(Lexicon.of(words), Lexicon.of(compounds))

    def find(self, term: Term) -> dict[float, bytes]:
        return (self.compounds if term.compound else self.words).find(term)


class Segment(msgspec.Struct, array_like=True, dict=True):
    start: int  # the position of its first message
    lengths: list[int]  # in words
    in_text: Index  # sources included
    in_sources: Index
    sources: msgspec.Raw  # by offset, one for each part; decoded only for hits

    @property
    def end(self) -> int:
        return self.start + len(self.lengths)

    def sources_at(self, position: int) -> list[str]:
        return self._sources.get(position - self.start, [])

    @cached_property
    def _sources(self) -> dict[int, list[str]]:
        return msgspec.msgpack.decode(self.sources, type=dict[int, list[str]])


class SegmentBuilder:
    """A segment that is still taking messages."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.pairs: set[int] = set()
        self._size = 0
        self._lengths: list[int] = []
        self._in_text: dict[str, bytearray] = defaultdict(bytearray)
        self._in_sources: dict[str, bytearray] = defaultdict(bytearray)
        self._sources: dict[int, list[str]] = {}

    @property
    def full(self) -> bool:
        return len(self._lengths) == MAX_MESSAGES or self._size >= MAX_TEXT

    def add(self, item: Item, sources: list[str]) -> None:
        offset, parts = len(self._lengths), sections(item, sources)
        text = whole_text(parts)
        counts: Counter[str] = Counter()
        for piece in _slices(text):
            tokens = tokens_in(plain(piece))
            counts.update(tokens)
            self.pairs.update(pairs(tokens))
        self._post(counts, len(text))
        if any(sources):
            self._sources[offset] = sources
            for token in set(tokens_in(plain(" ".join(part.source for part in parts)))):
                self._in_sources[token].append(offset)

    def add_passage(self, text: str) -> None:
        """Adds a short text that has no source, and whose pairs of words nobody needs."""
        self._post(Counter(tokens_in(plain(text))), len(text))

    def finish(self) -> Segment:
        sources = msgspec.Raw(msgspec.msgpack.encode(self._sources))
        indexes = Index.of(self._in_text), Index.of(self._in_sources)
        return Segment(self.start, self._lengths, *indexes, sources)

    def _post(self, counts: Counter[str], characters: int) -> None:
        postings, offset = self._in_text, len(self._lengths)
        for token, times in counts.items():
            if times == 1:  # most are
                postings[token].append(offset)
            else:
                postings[token].extend([offset] * min(times, _MAX_COUNTED))
        self._lengths.append(counts.total())
        self._size += characters


def segment_builders(items: Iterable[Item], first: int, start: int) -> Iterator[SegmentBuilder]:
    """The items begin at position `first`. Those before `start` only lend their calls."""
    builder = None
    for position, (item, sources) in enumerate(_with_sources(items), first):
        if position >= start:
            builder = builder or SegmentBuilder(position)
            builder.add(item, sources)
            if builder.full:
                yield builder
                builder = None
    if builder:
        yield builder


def _with_sources(items: Iterable[Item]) -> Iterator[tuple[Item, list[str]]]:
    calls: dict[str, str] = {}
    typed = ""  # an agent with no tools writes a command, and the user's turn may be its output
    for item in items:
        calls |= {id: source_of(p) for p in item.parts if p.kind == "call" for id in p.ids}
        default = typed if item.role == "user" else ""
        paired = ("call", "result")
        yield (
            item,
            [calls.get(p.id_in(calls), "") if p.kind in paired else default for p in item.parts],
        )
        wrote = item.role == "assistant" and not item.has("call") and action_in(item.plain())
        typed = one_line(wrote.command, 300) if wrote else ""


def _slices(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find(" ", start + _SLICE) + 1 or len(text)
        yield text[start:end]
        start = end
