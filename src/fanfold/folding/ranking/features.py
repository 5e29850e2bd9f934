"""What is known about each passage, line and name that hints at its being needed again.

No signal names a repository, a programming language or a client.
"""

import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import repeat
from math import log, log1p

from fanfold.folding.analysis.passage_store import Mention, PassageStore
from fanfold.folding.analysis.passages import Passage, TextSource, file_name, same_file
from fanfold.folding.ranking.topics import Topics, recency

Signal = dict[str, float]
Past = tuple[int, int, int | None, int, int | None]

_SHAPE = str.maketrans("123456789", "0" * 9)


def static_signals(passage: Passage) -> Signal:
    """The signals that never change."""
    text, lines = passage.text, len(passage.lines)
    rows, raw = 1 + text.count("\n"), text.encode("ascii", "ignore")
    return {
        "figures": log1p(len(raw) - len(raw.translate(None, b"0123456789"))) - log(rows),
        "lines": log(lines),
        "line length": log(len(text) / rows),
        "indented": (text.count("\n ") + text.count("\n\t")) / rows,
        "starts at the margin": not text[0].isspace(),
        "names to a line": log1p(len(passage.names.split()) / lines),
    }


class Signals:
    def __init__(self, store: PassageStore, floor: int, now: int) -> None:
        self._removed, self._now = store.removed, now
        self.sources = [s for s in store.sources if s.position >= floor and s.passages]
        self.name_seen_at: dict[str, int] = {}
        self._name_seen: Counter[str] = Counter()
        self._name_typed: Counter[str] = Counter()
        self._copies: Counter[int] = Counter()
        self._printed_at: dict[int, int] = {}
        self._in_edits: Counter[int] = Counter()
        self._in_calls: Counter[int] = Counter()
        self._typed_at: dict[int, int] = {}
        self._touched_at: dict[str, int] = {}
        self._requests: list[int] = []
        self._last_edit = 0
        self._editing = 0.0
        self._reach = (sum(map(log1p, store.reaches)) + 10) / (len(store.reaches) + 5) - 2
        self._text_before: dict[TextSource, int] = {}
        self._text = 0
        for source in self.sources:
            self._note_source(source)
        mentions = [mention for mention in store.mentions if mention.position >= floor]
        for mention in mentions:
            self._note_mention(mention)
        self.topics = Topics(self.sources, mentions, self._name_seen, now)
        self._shapes = Counter(name.translate(_SHAPE) for name in self.name_seen_at)
        # Every other line has no signal of its own.
        self.notable_lines = {line for line, copies in self._copies.items() if copies > 1}
        self.notable_lines.update(self._typed_at, self._printed_at.keys() & self._copies.keys())

    def of_source(self, source: TextSource) -> Signal:
        touched = max(source.position, self._touched_at.get(file_name(source.path), 0))
        requests = len(self._requests) - bisect.bisect_right(self._requests, touched)
        return {
            f"from {source.origin}": 1,
            "reach of edits": self._reach,
            "reach of edits, for old text": self._reach * log(self._now - source.position + 4) / 5,
            "recent editing": log1p(self._editing),
            "size of the history": log(self._text + 1000),
            "size of its source": log(source.size),
            "text since": log(self._text - self._text_before[source] - source.size + 3000),
            "messages since touched": log(self._now - touched + 4),
            "requests since touched": log1p(requests),
            "may have changed": source.stale is not None,
            "after the last edit": source.position > self._last_edit,
        }

    def of_passages(self, source: TextSource) -> Iterator[tuple[Passage, Signal]]:
        """The passages that still hold, each with its own signals."""
        last = len(source.passages) - 1
        edited = [index for index, passage in enumerate(source.passages) if passage.edited]
        near = {
            at + away: 1 / (1 + abs(away)) for away in (3, -3, 2, -2, 1, -1, 0) for at in edited
        }
        for index, passage in enumerate(source.passages):
            if not passage.lines or self._is_replaced(source, passage):
                continue
            typed = sum(map(self._in_edits.__contains__, passage.lines))
            yield (
                passage,
                {
                    "near an edit": near.get(index, 0),
                    "share typed": typed / len(passage.lines),
                    "ends its source": index == last,
                    **self.topics.of_passage(passage),
                },
            )

    def past_of(self, line: int) -> Past:
        """Many lines have the same past, so its score is worth remembering."""
        copies = self._copies.get(line, 0)
        printed_at = self._printed_at.get(line) if copies else None
        if (typed_at := self._typed_at.get(line)) is None:
            return 0, 0, None, copies, printed_at
        return self._in_edits[line], self._in_calls[line], typed_at, copies, printed_at

    def of_line(self, past: Past) -> Signal:
        in_edits, in_calls, typed_at, copies, printed_at = past
        return {
            "times typed in edits": log1p(in_edits),
            "times typed in calls": log1p(in_calls),
            "typed in calls twice": in_calls > 1,
            "typed recently": 0 if typed_at is None else self._recency(typed_at) ** 0.5,
            "copies in files": log(copies or 1),
            "found by a search": 0 if printed_at is None else self._recency(printed_at) ** 0.5,
        }

    def of_name(self, name: str) -> Signal:
        return {
            "any name": 1,
            "messages since seen": log(self._now - self.name_seen_at[name] + 4),
            "times typed": log1p(self._name_typed.get(name, 0)),
            "typed": name in self._name_typed,
            "file name": "." in name,
            "many alike": log(self._shapes[name.translate(_SHAPE)]),
            "times seen": log1p(self._name_seen.get(name, 0)),
            "size of the history": log(self._text + 1000),
            **self.topics.of_name(name),
        }

    def was_typed(self, name: str) -> bool:
        return name in self._name_typed

    def _note_source(self, source: TextSource) -> None:
        self._text_before[source] = self._text
        self._text += source.size
        names = " ".join([passage.names for passage in source.passages]).split()
        self._name_seen.update(names)
        self.name_seen_at.update(zip(names, repeat(source.position)))
        lines = [line for passage in source.passages for line in passage.lines]
        if source.path:
            self._copies.update(lines)
        elif source.origin == "output":
            self._printed_at.update(zip(lines, repeat(source.position)))

    def _note_mention(self, mention: Mention) -> None:
        names = mention.names.split()
        for name in names:
            if self.name_seen_at.get(name, -1) < mention.position:
                self.name_seen_at[name] = mention.position
        if mention.kind == "request":
            self._requests.append(mention.position)
        elif mention.kind != "talk":
            self._name_typed.update(names)
            self._typed_at.update(zip(mention.lines, repeat(mention.position)))
            (self._in_edits if mention.kind == "edit" else self._in_calls).update(mention.lines)
        if mention.kind == "edit" and mention.position > self._last_edit:
            self._editing += self._recency(mention.position) ** 0.5
            self._last_edit = mention.position
        if mention.path:
            self._touched_at[file_name(mention.path)] = mention.position

    def _recency(self, position: int) -> float:
        return recency(self._now - position)

    def _is_replaced(self, source: TextSource, passage: Passage) -> bool:
        """Whether it holds a line that a later edit took out, where that edit wasn't applied."""
        if self._removed.keys().isdisjoint(passage.lines):
            return False
        for line in self._removed.keys() & passage.lines:
            position, path = self._removed[line]
            if position <= passage.position:
                continue
            # A line that stands elsewhere too may have left another place.
            if source.path and same_file(source.path, path):
                if self._copies[line] == 1 or source.origin == "diff":
                    return True
            elif not source.path and line not in self._copies:
                return True
        return False
