"""What the conversation has lately been about, and how close a passage is to that."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from math import log1p
from typing import Generic, TypeVar

from fanfold.folding.analysis.passage_store import Mention
from fanfold.folding.analysis.passages import Passage, TextSource

Key = TypeVar("Key", bound=Hashable)

_RECENT = 20  # messages after which a mention counts a quarter as much
_FORGOTTEN = 3 * _RECENT
_STANDING = 0.5  # the latest request stays this warm, however long the work on it takes
_FEW = 10  # names; a request with many more is a paste
_RARE = 2  # passages


def recency(age: int) -> float:
    return 1 / (1 + age / _RECENT) ** 2


class MentionWeights(Generic[Key]):
    """Recent mentions of names or words. One that stands in many passages says little."""

    def __init__(
        self, weighted: Iterable[tuple[Collection[Key], float]], spread: Mapping[Key, int]
    ) -> None:
        weights: defaultdict[Key, float] = defaultdict(float)
        for keys, weight in weighted:
            each = weight / (1 + len(keys) / 100) ** 0.5
            for key in keys:
                weights[key] += each
        self._weights = {
            k: 4 * min(h, 2) / (2 + spread.get(k, 0)) ** 0.5 for k, h in weights.items()
        }

    def of(self, keys: Iterable[Key], scale: float = 1) -> float:
        return log1p(scale * sum(map(self._weights.get, keys, repeat(0))))


class Topics:
    def __init__(
        self,
        sources: Sequence[TextSource],
        mentions: Sequence[Mention],
        names: Mapping[str, int],
        now: int,
    ) -> None:
        """`names` says in how many passages each stands."""
        words = Counter(chain.from_iterable([p.words for s in sources for p in s.passages]))
        self._rare = {word for word, passages in words.items() if passages <= _RARE}
        recent = [(u, recency(now - u.position)) for u in mentions if now - u.position < _FORGOTTEN]
        asked = [(mention.words, weight) for mention, weight in recent if mention.kind == "request"]
        latest = [mention for mention in mentions if mention.kind == "request"][-1:]
        asked += [(mention.words, _STANDING) for mention in latest]
        named = {name for mention in latest for name in mention.names.split() if name in names}
        self._named = {name: 1 / names[name] / (1 + len(named) / _FEW) for name in named}
        printed = [
            (set(" ".join([p.names for p in source.passages]).split()), recency(age))
            for source in sources
            if source.origin in ("output", "record") and (age := now - source.position) < _FORGOTTEN
        ]
        self._asked = MentionWeights(asked, words)
        self._sought = MentionWeights(
            ((u.words, weight) for u, weight in recent if u.kind == "call"), words
        )
        self._used = MentionWeights(
            ((mention.names.split(), weight) for mention, weight in recent), names
        )
        self._printed = MentionWeights(printed, names)

    def of_passage(self, passage: Passage) -> dict[str, float]:
        names, words = passage.names.split(), passage.words.tolist()
        scale = len(passage.lines) ** -0.5
        return {
            "names in recent calls": self._used.of(names),
            "names in recent output": self._printed.of(names),
            "words of the request": self._asked.of(words, scale),
            "words in recent calls": self._sought.of(words, scale),
            "rare words": len(self._rare.intersection(words)) / (len(words) + 1),
        }

    def named(self, passage: Passage) -> float:
        """From 0 to 1, how surely the latest request points to this passage by a name in it."""
        return max(map(self._named.get, passage.names.split(), repeat(0.0)), default=0.0)

    def of_name(self, name: str) -> dict[str, float]:
        return {
            "in recent calls": self._used.of([name]),
            "in recent output": self._printed.of([name]),
        }
