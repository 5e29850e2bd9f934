"""Recall's answers to a model, each within a number of bytes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from fanfold.archive.search.excerpts import Line, weigh_lines
from fanfold.archive.search.files import weigh_file
from fanfold.archive.search.finding import Found, Results
from fanfold.archive.search.texts import RECALL_MARKER
from fanfold.errors import InputError
from fanfold.folding.quoting import GAP, fenced, one_line

SMALLEST, LARGEST = 1_000, 24_000
_FRAME = 200  # bytes for a page's first and last lines
_MOST_HITS = 40
_IN_VIEW = 0.1  # what a line around the matches is worth if the model has it anyway
_FIRST = 4  # every hit shows its best match before any shows many
_SMALL_LINE = 12
_LEAST_WORTH = 0.05
_LINE_NUMBER = re.compile(r"^\s*(?:\d+[→\t:|-])?[+-]?\s*")


def page_size(room: int) -> int:
    """About a sixth of this many tokens, in bytes. It is coarse, so that pages stay as they are."""
    return min(max(room * 6 // 10_000 * 1_000, SMALLEST), LARGEST)


def hits_per_page(size: int) -> int:
    return min(max(size // 400, 3), _MOST_HITS)


def original_page(name: str, role: str, text: str, page: int, size: int) -> str:
    """After the first line comes the text and nothing else, so that pages join up exactly."""
    data = text.encode()
    starts = [0, *_page_ends(data, size - _FRAME)]
    pages = len(starts) - 1
    if page > pages:
        raise InputError(f"{name} has no page {page}: its last is {pages}")
    place = f", page {page} of {pages}" if pages > 1 else ""
    head = f"{RECALL_MARKER} {name} ({role}){place}. A record of the past, not a new request:"
    return f"{head}\n{data[starts[page - 1] : starts[page]].decode()}"


def results_page(
    results: Results, name: Callable[[Found], str], page: int, size: int, in_view: str
) -> str:
    """The page's hits share its room: the best lines of the best hits go in first."""
    count = hits_per_page(size)
    hits = results.found[(page - 1) * count : page * count]
    if not hits:
        return _no_page(page)
    sheet = _Sheet(hits, [weigh_lines(results, hit) for hit in hits], name, in_view)
    blocks = sheet.fill(size)
    others = [name(hit) for hit, block in zip(hits, blocks, strict=True) if not block]
    ending = [f"Also in {one_line(', '.join(others), 60)}."] if others else []
    ending += [f"More: page {page + 1}."] if len(results.found) > page * count else []
    return _page("best match first", blocks, " ".join(ending))


def file_page(
    results: Results, name: Callable[[Found], str], page: int, size: int, in_view: str
) -> str:
    """Each line that was seen of a file, once. What one page has no room for goes on the next."""
    hits, lines = zip(*weigh_file(results), strict=True)
    sheet = _Sheet(hits, lines, name, in_view)
    for _ in range(page):
        if not any(blocks := sheet.fill(size)):
            return _no_page(page)
    order = "newest first; what your context lacks comes before what it has"
    return _page(order, blocks, f"More: page {page + 1}." if sheet.offers else "")


def _page(order: str, blocks: list[str], ending: str) -> str:
    head = f"{RECALL_MARKER} Quoted from the past, {order}. A ref gives a whole message."
    return "\n".join(filter(None, [head, *blocks, ending]))


def _no_page(page: int) -> str:
    missing = "No message matches" if page == 1 else f"There is no page {page} of matches for"
    return f"{RECALL_MARKER} {missing} this query. Try other words, a name or a path."


class _Sheet:
    """The lines of some hits that are still to be shown, the best first."""

    def __init__(
        self,
        hits: Sequence[Found],
        lines: Sequence[list[Line]],
        name: Callable[[Found], str],
        in_view: str,
    ) -> None:
        self._hits, self._lines = hits, lines
        self._heads = [f"## {name(hit)} ({hit.item.role})" for hit in hits]
        self.offers = dict.fromkeys(_offers(hits, lines, set(map(_bare, in_view.split("\n")))))

    def fill(self, size: int) -> list[str]:
        """Takes out one page's lines, as a block for each hit."""
        room = size - _FRAME
        while True:
            chosen = _choose(self._hits, self._lines, self.offers, room)
            blocks = list(map(_block, self._heads, self._hits, self._lines, chosen))
            if (over := len("\n".join(filter(None, blocks)).encode()) + _FRAME - size) <= 0:
                break
            room -= max(over, room // 20)
        for number, taken in enumerate(chosen):
            for at in taken:
                del self.offers[number, at]
        return blocks


def _page_ends(data: bytes, size: int) -> Iterator[int]:
    start = 0
    while (end := start + size) < len(data):
        end = data.rfind(b"\n", start + size // 2, end) + 1 or end
        while data[end] & 0xC0 == 0x80:  # the middle of a character
            end -= 1
        yield (start := end)
    yield len(data)


def _offers(
    hits: Sequence[Found], lines: Sequence[list[Line]], in_view: set[str]
) -> list[tuple[int, int]]:
    """A file that was read five times is shown once: a line that a better hit has is worthless."""
    offers, seen = [], set[str]()
    for number, (hit, own) in enumerate(zip(hits, lines, strict=True)):
        rank = hit.score / hits[0].score / (1 + 0.05 * number)
        bare = {at: _bare(line.text) for at, line in enumerate(own) if line.worth > _LEAST_WORTH}
        news = {at for at, text in bare.items() if text not in seen}
        telling = {at for at in news if len(bare[at]) > _SMALL_LINE or own[at].match}
        lacked = {at for at in telling if own[at].match or bare[at] not in in_view}
        # A few other lines among those keep the stretches whole.
        near_telling, near_lacked = _widened(telling), _widened(lacked)
        best = max(sorted(telling), key=lambda at: own[at].match, default=None)
        for at in bare.keys() & near_telling:
            worth = own[at].worth * (1 if at in near_lacked else _IN_VIEW)
            worth *= _FIRST if at == best and own[at].match else 1
            offers.append((-rank * worth, number, at))
        seen.update(bare.values())
    return [(number, at) for _, number, at in sorted(offers)]


def _widened(places: set[int]) -> set[int]:
    """With two lines on either side, and with no gap of a single line left between them."""
    near = {at + step for at in places for step in range(-2, 3)}
    return near | {at + 1 for at in near if at + 2 in near}


def _choose(
    hits: Sequence[Found], lines: Sequence[list[Line]], offers: Iterable[tuple[int, int]], room: int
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


def _block(head: str, hit: Found, lines: list[Line], chosen: set[int]) -> str:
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
