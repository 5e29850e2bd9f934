"""Chooses the lines of some hits that go on a page, and quotes them."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from fanfold.archive.search.excerpts import ScoredLine
from fanfold.archive.search.searcher import SearchMatch
from fanfold.archive.search.texts import author
from fanfold.text import GAP, fenced, one_line

_IN_VIEW = 0.1  # what a line around the matches is worth if the model has it anyway
_FIRST = 4  # every hit shows its best match before any shows many
_SMALL_LINE = 12
_MIN_WORTH = 0.05
_LINE_NUMBER = re.compile(r"^\s*(?:\d+[→\t:|-])?[+-]?\s*")


class SnippetPacker:
    """The lines of some hits that are still to be shown, the best first."""

    def __init__(
        self,
        hits: Sequence[SearchMatch],
        lines: Sequence[list[ScoredLine]],
        name: Callable[[SearchMatch], str],
        in_view: str,
    ) -> None:
        self._hits, self._lines = hits, lines
        self._heads = [f"## {name(hit)} ({author(hit.item)})" for hit in hits]
        self.offers = dict.fromkeys(_offers(hits, lines, set(map(_bare, in_view.split("\n")))))

    def fill(self, size: int) -> list[str]:
        """Takes out up to `size` bytes of lines, as a block for each hit."""
        room = size
        while True:
            chosen = _choose(self._hits, self._lines, self.offers, room)
            blocks = list(map(_block, self._heads, self._hits, self._lines, chosen))
            if (over := len("\n".join(filter(None, blocks)).encode()) - size) <= 0:
                break
            room -= max(over, room // 20)
        for number, taken in enumerate(chosen):
            for at in taken:
                del self.offers[number, at]
        return blocks


def _offers(
    hits: Sequence[SearchMatch], lines: Sequence[list[ScoredLine]], in_view: set[str]
) -> list[tuple[int, int]]:
    """A file that was read five times is shown once: a line that a better hit has is worthless."""
    offers, seen = [], set[str]()
    for number, (hit, own) in enumerate(zip(hits, lines, strict=True)):
        rank = hit.score / hits[0].score / (1 + 0.05 * number)
        bare = {at: _bare(line.text) for at, line in enumerate(own) if line.worth > _MIN_WORTH}
        news = {at for at, text in bare.items() if text not in seen}
        informative = {at for at in news if _is_informative(own[at], bare[at])}
        lacked = {at for at in informative if own[at].match or bare[at] not in in_view}
        # A few other lines among those keep the stretches whole.
        near_informative, near_lacked = _widened(informative), _widened(lacked)
        best = max(sorted(informative), key=lambda at: own[at].match, default=None)
        for at in bare.keys() & near_informative:
            worth = own[at].worth * (1 if at in near_lacked else _IN_VIEW)
            worth *= _FIRST if at == best and own[at].match else 1
            offers.append((-rank * worth, number, at))
        seen.update(bare.values())
    return [(number, at) for _, number, at in sorted(offers)]


def _is_informative(line: ScoredLine, bare: str) -> bool:
    """A short line is shown only beside others, unless it is what was asked for."""
    asked_for = line.match or (line.worth == 1 and any(map(str.isalnum, bare)))
    return len(bare) > _SMALL_LINE or bool(asked_for)


def _widened(places: set[int]) -> set[int]:
    """With two lines on either side, and with no gap of a single line left between them."""
    near = {at + step for at in places for step in range(-2, 3)}
    return near | {at + 1 for at in near if at + 2 in near}


def _choose(
    hits: Sequence[SearchMatch],
    lines: Sequence[list[ScoredLine]],
    offers: Iterable[tuple[int, int]],
    room: int,
) -> list[set[int]]:
    chosen: list[set[int]] = [set() for _ in hits]
    for number, at in offers:
        line, taken = lines[number][at], chosen[number]
        cost = len(line.text.encode())
        cost += 0 if at - 1 in taken or at + 1 in taken else len(GAP) + 3
        cost += 0 if taken else 40 + min(len(hits[number].sections[line.section].source), 120)
        if cost <= room:
            room -= cost
            taken.add(at)
        elif room < 400:
            break
    return chosen


def _bare(line: str) -> str:
    return _LINE_NUMBER.sub("", line, count=1).rstrip()


def _block(head: str, hit: SearchMatch, lines: list[ScoredLine], chosen: set[int]) -> str:
    blocks = []
    for section, group in groupby(sorted(chosen), lambda at: lines[at].section):
        text, places = "", list(group)
        for at in places:
            if at and at - 1 not in chosen and lines[at - 1].section == section:
                text += f"{GAP}\n" if text.endswith("\n") or not text else f"\n{GAP}\n"
            text += lines[at].text
        text, after = text.removesuffix("\n"), places[-1] + 1
        if after < len(lines) and lines[after].section == section:
            text += f"\n{GAP}"
        blocks.append(f"{head} {one_line(hit.sections[section].source, 120)}".rstrip())
        blocks.append(fenced(text))
    return "\n".join(blocks)
