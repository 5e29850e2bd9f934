"""Ranks messages by BM25, with credit for the words that their neighbours have."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fanfold.archive.search.query import Query
from fanfold.archive.search.segments import Segment

_SATURATION = 0.6
_LENGTH = 0.15
# A word in the path or command that a message came from counts for this, however often it recurs.
# So all that was seen of one file scores the same, and the newest comes first.
_SOURCE = 1.0
# What a word is worth to a message that lacks it, by where it stands: an answer follows its
# question, and both are near whatever set the subject.
_NEARBY = {-1: 0.6, 1: 0.4, -2: 0.45, 2: 0.3} | {
    step: 0.25 for far in range(3, 9) for step in (-far, far)
}
_RERANKED, _WITH_NEIGHBOURS = 100, 12  # of the best by their own words
_BRANCH = 1 << 32


class Candidate(NamedTuple):
    score: float
    key: int
    complete: bool  # it has all of the query's words, so it may have the exact string


class Ranking:
    """Takes segments one by one. A message's key is its branch and position in one number."""

    def __init__(self, query: Query) -> None:
        self.query = query
        self.complete: set[int] = set()
        self.weights: list[float] = []  # of the query's terms, once ranked
        self.found: list[bool] = []  # whether any message has each of them
        self._named: set[int] = set()
        self._postings: list[list[tuple[float, int, list[int], bytes]]] = [[] for _ in query.terms]
        self._sourced: list[dict[int, float]] = [{} for _ in query.terms]
        self._branches: dict[str, list[tuple[str, Segment, int]]] = {}
        self._order: dict[str, int] = {}
        self._messages = self._words = 0

    def add(self, conversation: str, segment: Segment, end: int, branch: str = "") -> None:
        """Messages at `end` and after are out of scope, and count for nothing."""
        query, lengths = self.query, segment.lengths[: end - segment.start]
        # Of equal messages the greatest key wins: the first branch added, and its newest.
        base = -self._order.setdefault(branch, len(self._order)) * _BRANCH + segment.start
        self._branches.setdefault(branch, []).append((conversation, segment, end))
        self._messages += len(lengths)
        self._words += sum(lengths)
        hidden = bytes(range(len(lengths), len(segment.lengths)))
        found = {term: segment.in_text.find(term) for term in query.terms}
        for term, postings, sourced in zip(query.terms, self._postings, self._sourced, strict=True):
            for worth, offsets in sorted(segment.in_sources.find(term).items()):
                visible = set(offsets.translate(None, hidden))
                sourced.update((base + offset, worth * _SOURCE) for offset in visible)
            for worth, offsets in found[term].items():
                offsets = offsets.translate(None, hidden)
                postings.append((worth, base, lengths, offsets))
                if term.compound:
                    self._named.update(base + offset for offset in set(offsets))
        complete = set(range(len(lengths)))
        for term in sorted(query.needed, key=lambda term: term.filler):
            if complete:
                lists = found[term] if term in found else segment.in_text.find(term)
                complete.intersection_update(b"".join(lists.values()))
        self.complete.update(base + offset for offset in complete)

    def best(self, most: int, total: int = 0, spread: Sequence[float] = ()) -> list[Candidate]:
        """At least the `most` best, and as many of the complete ones.

        Where only a sample was added, `total` is the number of all messages, and `spread` says
        for each term how many times more common it is among them.
        """
        matches = [self._strengths(postings) for postings in self._postings]
        for found, sourced in zip(matches, self._sourced, strict=True):
            found.update([(key, more) for key, more in sourced.items() if more > found.get(key, 0)])
        self.weights = [
            rarity(
                sum(strength > 0.2 for strength in found.values()) * more, total or self._messages
            )
            for found, more in zip(matches, spread or [1.0] * len(matches), strict=True)
        ]
        self.found = list(map(bool, matches))
        own = dict.fromkeys(self.complete, 0.0)
        for weight, found in zip(self.weights, matches, strict=True):
            for key, strength in found.items():
                own[key] = own.get(key, 0.0) + weight * strength
        if self.query.is_name:
            own = {key: own[key] for key in self._named | self.complete}
        top = heapq.nlargest(max(most, _RERANKED), zip(own.values(), own, strict=True))
        near = {key - step for _, key in top[:_WITH_NEIGHBOURS] for step in _NEARBY} & own.keys()
        scores = {key: own[key] for key in self.complete}
        for key in near.union(key for _, key in top):
            scores[key] = own[key] + self._credit(key, matches)
        ranked = (Candidate(score, key, key in self.complete) for key, score in scores.items())
        return sorted(ranked, reverse=True)

    def locate(self, key: int) -> tuple[str, int, list[str]]:
        """A message's conversation, its position, and the sources of its parts."""
        ordinal, position = divmod(key, _BRANCH)
        return next(
            (conversation, position, segment.sources_at(position))
            for conversation, segment, end in list(self._branches.values())[-ordinal]
            if segment.start <= position < min(end, segment.end)
        )

    def _strengths(self, postings: list[tuple[float, int, list[int], bytes]]) -> dict[int, float]:
        usual = self._words / (self._messages or 1) or 1
        fixed, per_word = _SATURATION * (1 - _LENGTH), _SATURATION * _LENGTH / usual
        return {
            base + offset: worth * times / (times + fixed + per_word * lengths[offset])
            for worth, base, lengths, offsets in sorted(postings, key=lambda found: found[0])
            for offset, times in Counter(offsets).items()
        }

    def _credit(self, key: int, matches: list[dict[int, float]]) -> float:
        credit = 0.0
        around = {key + step: share for step, share in _NEARBY.items()}
        for weight, found in zip(self.weights, matches, strict=True):
            if key not in found and (near := found.keys() & around.keys()):
                credit += weight * max([around[at] * found[at] for at in near])
        return credit


def rarity(holders: float, total: float) -> float:
    return math.log(1 + (max(total - holders, 0) + 0.5) / (holders + 0.5))
