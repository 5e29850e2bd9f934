"""A query as the terms to look for. Nothing in it is syntax."""

import re
import string
import sys
from functools import cached_property

from fanfold.archive.search.words import JOINT, STOP_WORDS, TOKEN, UNSPACED, WORD, plain
from fanfold.errors import InputError

if sys.version_info >= (3, 15):  # the same algorithm in Python, where PyStemmer has no wheels
    from snowballstemmer import stemmer
else:
    from Stemmer import Stemmer as stemmer  # type: ignore[import-not-found]

LONGEST = 10_000  # characters
_MAX_TERMS = 48
_SCRIPTS = re.compile(f"([{UNSPACED}]+)|([^{UNSPACED}]+)")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_AROUND = f"{string.punctuation}“”‘’«»「」。？ "

# What a match is worth beside one of the word itself.
_SAME_STEM = 0.9
_INSIDE = 0.6
_INSIDE_BY_CHANCE = 0.15  # "art" in "party"


class Term:
    """A word, which also matches its other forms and the longer names that contain it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.compound = bool(JOINT.search(text))
        self.filler = text in STOP_WORDS
        self.unspaced = bool(_UNSPACED.search(text))
        self._stemmer = stemmer("english") if text.isalpha() else None
        self._stem = self._stemmer.stemWord(text) if self._stemmer else text
        # All of its matches contain the root: "study" and "studies" have "stud".
        root = self._stem
        while not text.startswith(root):
            root = root[:-1]
        root = root[:-1] if self._stemmer and root[-1:] in "eiy" and len(root) > 3 else root
        self.whole = self.filler or (text.isascii() and len(text) < 3)
        self.root = text if self.whole or len(root) < 3 else root
        self._worth = {text: 1.0}

    def worth(self, word: str) -> float:
        if (known := self._worth.get(word)) is None:
            known = self._worth[word] = 0.0 if self.whole else self._compare(word)
        return known

    def inside(self, word: str) -> bool:
        """Whether it matches a part of the word, and not the word in another form."""
        return self.worth(word) != _SAME_STEM

    def _compare(self, word: str) -> float:
        if self.root not in word:
            return 0.0
        if self._stemmer and self._stemmer.stemWord(word) == self._stem:
            return _SAME_STEM
        if self.text not in word:
            return 0.0
        if self.unspaced or (self.compound and word.endswith(f"/{self.text}")):
            return 1.0
        chance = len(self.text) < 5 and self.text.isalpha() and self.text not in word.split("_")
        return _INSIDE_BY_CHANCE if chance and word.isascii() else _INSIDE


class Query:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError("there is nothing to search for: the query is empty or is not text")
        if len(text) > LONGEST:
            raise InputError(f"the query is longer than {LONGEST:,} characters")
        self.exact = " ".join(plain(text.encode(errors="replace").decode()).split())
        self.tokens: list[str] = TOKEN.findall(self.exact)
        words = [piece for word in WORD.findall(self.exact) for piece in _pieces(word)]
        compounds = [token for token in self.tokens if JOINT.search(token)]
        # A file is often named by another path to it.
        files = [re.split(r"[/\\]", token)[-1] for token in compounds]
        names = [*compounds, *filter(JOINT.search, files)]
        every = _terms(words)
        scored = [term for term in every if not term.filler] or every
        # Of one path or name, a single part is no match, and so few need scoring.
        self.is_name = len(self.tokens) == 1 and bool(compounds)
        self.terms = [*(scored[-2:] if self.is_name else scored), *_terms(names)]
        # What a message with the exact string must have. At its ends a word may be cut short.
        ends = (every[0], every[-1]) if len(every) > 2 and len(self.tokens) > 1 else ()
        self.needed = [term for term in every if not (term.whole and term in ends)]
        self.is_word = words == [self.exact]

    @cached_property
    def _forms(self) -> list[re.Pattern[str]]:
        forms = dict.fromkeys([self.exact.strip(_AROUND) or self.exact, self.exact])
        return [re.compile(r"\s+".join(map(re.escape, form.split()))) for form in forms]

    def exactness(self, plain_text: str) -> float:
        """1 if a text has the query as typed; half if only without the punctuation around it."""
        return sum(bool(form.search(plain_text)) for form in self._forms) / len(self._forms)


def _terms(texts: list[str]) -> list[Term]:
    """The longest words of a long query are the ones that tell."""
    distinct = list(dict.fromkeys(texts))
    kept = set(sorted(distinct, key=len, reverse=True)[:_MAX_TERMS])
    return [Term(text) for text in distinct if text in kept]


def _pieces(word: str) -> list[str]:
    """Where a script doesn't mark its words, every pair of neighbouring characters is one."""
    return [
        piece
        for run, other in _SCRIPTS.findall(word)
        for piece in ([run[at : at + 2] for at in range(max(1, len(run) - 1))] if run else [other])
    ]
