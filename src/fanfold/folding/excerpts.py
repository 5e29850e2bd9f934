"""Chooses the passages and names that a fold quotes, and lays them out."""

import heapq
from collections.abc import Iterable, Iterator

from fanfold.folding.page import Page
from fanfold.folding.passages import HOLE, Passage, Source, names_in
from fanfold.folding.quoting import fenced, one_line
from fanfold.folding.ranking import rank_names, rank_passages
from fanfold.folding.signals import Signals
from fanfold.models.tokens import count_text

_HEADING_TOKENS, _GAP_TOKENS = 10, 3
_TITLES = {
    "call": "Call of {}",
    "output": "Output of {}",
    "reply": "From {}",
    "context": "From {}",
    "failed": "A failed edit of {}",
    "diff": "Diff of {}",
}
LEAST = 0.0
LEAST_NAME = 0.0


def choose_passages(signals: Signals, in_view: set[int], room: int) -> dict[Passage, Source]:
    """Takes the most need for each token, counting only lines that are not yet in view."""
    ranked = rank_passages(signals)
    covered = set(in_view)
    chosen: dict[Passage, Source] = {}
    opened: set[Source | str] = set()
    # Lazily: an entry's place is a promise, checked when it comes up. Few passages are counted.
    heap = [
        (-sum(needs) / (len(p.text) / 4.5 + 1), -index)
        for index, (_, p, needs) in enumerate(ranked)
    ]
    heapq.heapify(heap)
    while heap and room > _HEADING_TOKENS and -heap[0][0] > LEAST:
        promised, index = heapq.heappop(heap)
        source, passage, needs = ranked[-index]
        need = sum([n for line, n in zip(passage.lines, needs, strict=True) if line not in covered])
        if not need or len(passage.text) > 6 * room:
            continue
        passage.tokens = passage.tokens or count_text(passage.text)
        cost = passage.tokens + 1
        if source not in opened:
            cost += _GAP_TOKENS + 3
        if (actual := need / (cost + 2)) < -promised * 0.98:
            heapq.heappush(heap, (-actual, index))
            continue
        if source not in opened and _heading(source) not in opened:
            cost += _HEADING_TOKENS + len(source.title) // 4
        if cost <= room:
            room -= cost
            opened.update((source, _heading(source)))
            covered.update(passage.lines)
            chosen[passage] = source
    return chosen


def quote_passages(page: Page, chosen: dict[Passage, Source]) -> Iterator[str]:
    groups: dict[str, list[Source]] = {}
    for source in sorted(dict.fromkeys(chosen.values()), key=lambda source: source.position):
        groups.setdefault(_heading(source), []).append(source)
    for heading, sources in groups.items():
        quoted = []
        for source in sources:
            pieces, latest = [], 0
            for passage in source.passages:
                if passage in chosen:
                    pieces.append(passage.text)
                    latest = max(latest, passage.position)
                elif pieces and pieces[-1] != HOLE.text:
                    pieces += ["" if pieces[-1].endswith("\n") else "\n", HOLE.text]
            quoted.append(f"[as of m{latest + 1}]\n" + "".join(pieces).strip("\n"))
        yield heading + ":\n" + fenced("\n".join(quoted))


def _heading(source: Source) -> str:
    return _TITLES.get(source.origin, "{}").format(one_line(source.title, 300))


def list_names(signals: Signals, in_view: Iterable[str], secret: str, room: int) -> list[str]:
    """The best names that the view lacks."""
    known = {name for text in in_view for name in names_in(text)}
    names = []
    for need, name in rank_names(signals, known):
        if name not in secret and need > LEAST_NAME:
            room -= count_text(f" {name}")
            if room < 0:
                break
            names.append(name)
    return sorted(names, key=signals.name_seen_at.__getitem__)
