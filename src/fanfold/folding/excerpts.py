"""Chooses the passages and names that a fold quotes, and lays them out."""

import heapq
from collections.abc import Iterable, Iterator

from fanfold.folding.page import Page
from fanfold.folding.passages import Passage, Source, names_in
from fanfold.folding.quoting import GAP, fenced, one_line
from fanfold.folding.ranking import rank_names, rank_passages
from fanfold.folding.shelf import Shelf
from fanfold.models.tokens import count_text

_HEADING_TOKENS, _GAP_TOKENS = 14, 3
_TITLES = {"call": "Call of {}", "output": "Output of {}", "reply": "From {}", "context": "From {}"}


def choose_passages(
    shelf: Shelf, page: Page, now: int, in_view: set[int], room: int
) -> list[tuple[Source, Passage]]:
    """Takes the most value for each token, counting only lines that are not yet in view."""
    ranked = rank_passages(shelf, page.floor, now)
    covered = set(in_view)

    def value(index: int) -> float:
        worth, _, passage = ranked[index]
        return worth * len(set(passage.lines) - covered) / (len(passage.text) + 40)

    heap = [(-value(index), -index) for index in range(len(ranked))]
    heapq.heapify(heap)
    chosen, opened = [], set()
    while heap and room > _HEADING_TOKENS:
        promised, index = heapq.heappop(heap)
        if not (actual := value(-index)):
            continue
        if actual < -promised:
            heapq.heappush(heap, (-actual, index))
            continue
        _, source, passage = ranked[-index]
        if len(passage.text) > 6 * room:
            continue
        passage.tokens = passage.tokens or count_text(passage.text)
        cost = passage.tokens + _GAP_TOKENS
        if source not in opened:
            cost += _HEADING_TOKENS + len(source.title) // 3
        if cost <= room:
            room -= cost
            opened.add(source)
            covered.update(passage.lines)
            chosen.append((source, passage))
    return chosen


def quote_passages(shelf: Shelf, page: Page, chosen: list[tuple[Source, Passage]]) -> Iterator[str]:
    passages = {passage for _, passage in chosen}
    for source in sorted(dict.fromkeys(s for s, _ in chosen), key=lambda s: s.position):
        pieces, latest = [], 0
        for passage in source.passages:
            if passage in passages:
                pieces.append(passage.text)
                latest = max(latest, passage.position)
            elif pieces and pieces[-1] != f"{GAP}\n":
                pieces += ["" if pieces[-1].endswith("\n") else "\n", f"{GAP}\n"]
        title = _TITLES.get(source.origin, "{}").format(one_line(source.title, 300))
        text = fenced("".join(pieces).strip("\n"))
        yield shelf.without_credentials(f"{title}{page.as_of(latest)}:\n{text}")


def list_names(shelf: Shelf, page: Page, now: int, in_view: Iterable[str], room: int) -> list[str]:
    """The best names that the view lacks."""
    known = {name for text in in_view for name in names_in(text)}
    secret = "\n".join(shelf.credentials)
    names = []
    for name, position in rank_names(shelf, page.floor, now):
        if name not in known and name not in secret:
            room -= count_text(f" {name}")
            if room < 0:
                break
            names.append((position, name))
    return [name for _, name in sorted(names)]
