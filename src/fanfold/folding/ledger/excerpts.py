"""Chooses the passages that a fold quotes, and lays them out."""

import heapq
from collections.abc import Iterator

from fanfold.folding.analysis.passages import HOLE, Passage, Source, names_in
from fanfold.folding.ledger.page import Page
from fanfold.folding.ranking.features import Signals
from fanfold.folding.ranking.scorer import rank_passages
from fanfold.text import fenced, one_line

_TITLES = {
    "call": "Calls of {}",
    "output": "Output of `{}`",
    "record": "Result of `{}`",
    "diff": "Diff of {}",
    "failed": "A failed edit of {}",
    "reply": "From {}",
    "context": "From {}",
}
_LISTED = ("call", "reply")  # short ones, quoted as one list
_HEADING_TOKENS, _SOURCE_TOKENS = 8, 7
_SHORT = 40  # characters of closing brackets and the like, which come with their neighbour
# The model knows only what agents type again, so some room is filled whatever it says.
_SURE, _SURE_SHARE = 4_000, 0.25


def choose_passages(
    signals: Signals, sources: list[Source], in_view: set[int], room: int, least: float
) -> tuple[dict[Passage, Source], int]:
    """Takes the most need for each token, counting only lines that are not yet in view.

    Past the first part of the room, a passage must be needed at `least` this much for a token.
    """
    ranked = rank_passages(signals, sources)
    covered, whole, optional = set(in_view), room, room - max(room * _SURE_SHARE, _SURE)
    chosen: dict[Passage, Source] = {}
    opened: set[Source | str] = set()
    # An entry's place is a hope, checked when it comes up, so that few passages are counted.
    heap = [(-sum(r.needs) / (len(r.passage.text) / 4.5 + 1), -at) for at, r in enumerate(ranked)]
    heapq.heapify(heap)
    while heap and room > _HEADING_TOKENS and (room > optional or -heap[0][0] > least):
        hope, index = heapq.heappop(heap)
        source, passage, needs = ranked[-index]
        need = sum([n for line, n in zip(passage.lines, needs, strict=True) if line not in covered])
        if not need or len(passage.text) > 6 * room:
            continue
        cost = passage.count() + 1 + _SOURCE_TOKENS * (source not in opened)
        if need / cost < -hope * 0.98:
            heapq.heappush(heap, (-need / cost, index))
            continue
        if (heading := _heading(source)) not in opened:
            cost += _HEADING_TOKENS + len(heading) // 4
        if cost <= room:
            room -= cost
            opened.update((source, heading))
            covered.update(passage.lines)
            chosen[passage] = source
    return chosen, whole - room


def quote_passages(page: Page, chosen: dict[Passage, Source]) -> Iterator[str]:
    """One fenced block for each file, command or tool."""
    groups: dict[tuple[str, bool], list[tuple[int, str]]] = {}
    for source in sorted(dict.fromkeys(chosen.values()), key=lambda source: source.position):
        listed = source.origin in _LISTED
        groups.setdefault((_heading(source), listed), []).append(_stretches(source, chosen))
    for (heading, listed), stretches in groups.items():
        if listed:
            texts = [f"{page.tag(at)}{text}" for at, text in stretches]
        else:
            (position, first), *others = stretches
            texts = [first, *(f"[…{page.as_of(at)}]\n{text}" for at, text in others)]
            heading += page.as_of(position)
        yield f"{heading}:\n" + fenced("\n".join(texts))


def quoted_names(chosen: dict[Passage, Source]) -> set[str]:
    headings = "\n".join(map(_heading, set(chosen.values())))
    return {*" ".join([passage.names for passage in chosen]).split(), *names_in(headings)}


def _heading(source: Source) -> str:
    return _TITLES.get(source.origin, "{}").format(one_line(source.title, 300))


def _stretches(source: Source, chosen: dict[Passage, Source]) -> tuple[int, str]:
    """A source's chosen passages with the gaps marked, and the message as of which they hold."""
    pieces: list[str] = []
    latest, joined = 0, False
    for passage in source.passages:
        closes = joined and passage is not HOLE and not passage.lines and len(passage.text) < _SHORT
        if passage in chosen or closes:
            if source.origin in _LISTED and not pieces and passage is not source.passages[0]:
                pieces.append(HOLE.text)
            elif pieces and not joined:
                pieces += ["" if pieces[-1].endswith("\n") else "\n", HOLE.text]
            pieces.append(passage.text)
            latest = max(latest, passage.position)
        joined = passage in chosen or closes
    return latest, "".join(pieces).strip("\n")
