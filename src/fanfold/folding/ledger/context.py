"""What every section of one fold needs to know."""

import re
from collections.abc import Sequence
from itertools import pairwise
from string import punctuation

from fanfold.folding.analysis.passages import Passage, lines_in
from fanfold.folding.types import FoldSpec
from fanfold.items import ref
from fanfold.secrets import mask, mask_known
from fanfold.text import size

_NEW_SHARE = 0.3  # of a text's pairs of words; with fewer new ones it is a repeat
_TELLING = re.compile(rb"\D{4}.*+|\d{3,}+")
_BETWEEN_WORDS = bytes(set(punctuation.encode()) - set(b"_"))
_SPACES = bytes.maketrans(_BETWEEN_WORDS, b" " * len(_BETWEEN_WORDS))


class InView:
    """What the view holds so far, so that no section says it again."""

    def __init__(self, text: str) -> None:
        self.lines = set(lines_in(text))
        self._words: set[bytes] = set()
        self._pairs: set[tuple[bytes, bytes]] = set()
        self.add(text)

    def add(self, text: str) -> None:
        self._words.update(words := _words(text))
        self._pairs.update(pairwise(words))

    def add_lines(self, text: str) -> None:
        self.lines.update(lines_in(text))

    def add_passage(self, passage: Passage) -> None:
        self.lines.update(passage.lines)
        self.add(passage.text)

    def has_name(self, name: str) -> bool:
        words = _words(name)
        return self._words.issuperset(words) and self._pairs.issuperset(pairwise(words))

    def has_words(self, text: str) -> bool:
        """Whether every word and longer figure of a text is in view already."""
        return not any(
            word not in self._words and _TELLING.fullmatch(word) for word in _words(text)
        )

    def repeats(self, text: str) -> bool:
        """Whether a sentence says what the view does, in nearly the same words."""
        pairs = set(pairwise(_words(text)))
        return len(pairs) > 5 and len(pairs - self._pairs) < _NEW_SHARE * len(pairs)


class SectionContext:
    """Which messages a fold stands for, how it refers to them, and what it must mask."""

    def __init__(self, spec: FoldSpec, credentials: Sequence[str]) -> None:
        self.spec = spec
        self.most = spec.room + spec.spare + spec.outside
        self.credentials = credentials

    def covers(self, position: int, in_result: bool = False) -> bool:
        """Whether a text is out of view but for the fold. A result in the tail may be clipped."""
        spec = self.spec
        folded = spec.floor <= position < spec.cut and position not in spec.carried
        return folded or (in_result and position in spec.clipped)

    def size(self, text: str) -> int:
        return size(text, self.most)

    def tag(self, position: int) -> str:
        return f"[{ref(position)}] " if self.spec.handle else ""

    def as_of(self, position: int) -> str:
        return f" as of {ref(position)}" if self.spec.handle else ""

    def masked(self, text: str) -> str:
        return self.without_known(mask(text))

    def without_known(self, text: str) -> str:
        return mask_known(text, self.credentials)


def _words(text: str) -> list[bytes]:
    # For many short texts, bytes split several times faster than a pattern would.
    return text.encode(errors="replace").translate(_SPACES).split()
