"""The lines of a found message that are worth showing, and the matches in them."""

import re
from typing import NamedTuple

from fanfold.archive.search.query import Query
from fanfold.archive.search.searcher import SearchMatch, SearchResults
from fanfold.archive.search.words import TOKEN, WORD, plain

# A long line is taken in pieces, which end at a space where there is one.
_PIECE = re.compile(r"[^\n]{0,300}(?:\n|\Z)|[^\n]{100,299} |[^\n]{300}")
_CONTEXT = 12  # lines on either side of a match
_FADING = 0.7  # for each line away from it
_BY_SOURCE = 0.3  # for all of an output whose command or path has the words


class ScoredLine(NamedTuple):
    section: int
    text: str  # with its line break, if it has one
    match: float  # the share of the query that it has, from 0 to 1
    worth: float  # that, or less for being near a match


def pieces_of(text: str) -> list[str]:
    return [piece for piece in _PIECE.findall(text) if piece]


def weigh_lines(results: SearchResults, found: SearchMatch) -> list[ScoredLine]:
    lines = []
    for number, (source, text) in enumerate(found.sections):
        pieces = pieces_of(text)
        matches = _matches(results, pieces)
        worths = [_BY_SOURCE * _matches(results, [source]).get(0, 0.0) ** 2] * len(pieces)
        for at, match in matches.items():
            for near in range(max(0, at - _CONTEXT), min(len(pieces), at + _CONTEXT + 1)):
                worths[near] = max(worths[near], match * _FADING ** abs(near - at))
        lines += [
            ScoredLine(number, piece, matches.get(at, 0.0), worths[at])
            for at, piece in enumerate(pieces)
        ]
    return lines


def best_lines(
    results: SearchResults, found: SearchMatch, characters: int = 400
) -> tuple[str, str]:
    """A short stretch around the best match, after its source."""
    sections = [(source, pieces_of(text)) for source, text in found.sections]
    matches = [
        (match, -number, -at)
        for number, (_, pieces) in enumerate(sections)
        for at, match in (_matches(results, pieces) or {0: 0.0}).items()
    ]
    if not matches:
        return "", ""
    _, number, at = max(matches)
    source, pieces = sections[-number]
    chosen = pieces[-at : 1 - at]
    if at and len(pieces[-at - 1]) + len(chosen[0]) <= characters:
        chosen.insert(0, pieces[-at - 1])
    for piece in pieces[1 - at : 3 - at]:
        if sum(map(len, chosen)) + len(piece) > characters:
            break
        chosen.append(piece)
    return source, "".join(chosen).strip("\n")


def find_marks(query: Query, text: str) -> list[tuple[int, int]]:
    """Where a short text matches, in order and without overlaps."""
    literal = r"\s+".join(map(re.escape, query.exact.split()))
    spans = [] if query.is_word else [m.span() for m in re.finditer(literal, text, re.IGNORECASE)]
    for pattern, compound in ((WORD, False), (TOKEN, True)):
        terms = [term for term in query.terms if term.compound == compound]
        for match in pattern.finditer(text) if terms else ():
            word, start = plain(match[0]), match.start()
            for term in (term for term in terms if term.worth(word)):
                inside = re.finditer(re.escape(term.text), word) if term.inside(word) else ()
                own = [(start + m.start(), start + m.end()) for m in inside]
                spans += own if own and len(word) == len(match[0]) else [match.span()]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _matches(results: SearchResults, pieces: list[str]) -> dict[int, float]:
    query, whole = results.query, sum(results.weights.values())
    plains = list(map(plain, pieces))
    shares: dict[int, float] = {}
    for term, weight in results.weights.items():
        pattern = TOKEN if term.compound else WORD
        for at in [at for at, text in enumerate(plains) if term.root in text]:
            words = [word for word in pattern.findall(plains[at]) if term.root in word]
            if worth := max(map(term.worth, words), default=0.0):
                shares[at] = shares.get(at, 0.0) + worth * weight / whole
    if query.is_word:
        return shares
    exact = {at: query.exactness(plains[at]) for at in (shares if whole else range(len(plains)))}
    return {at: match for at in exact if (match := max(exact[at], 0.8 * shares.get(at, 0.0)))}
