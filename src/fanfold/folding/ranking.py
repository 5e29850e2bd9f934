"""How likely the agent is to need each passage and each name again."""

from collections import Counter
from math import log

from fanfold.folding.passages import Passage, Source
from fanfold.folding.shelf import Shelf, same_file

_BY_ORIGIN = {"read": 1.0, "written": 2.0, "call": 2.0, "output": 0.3, "reply": 0.2, "context": 0.1}


def rank_passages(shelf: Shelf, floor: int, now: int) -> list[tuple[float, Source, Passage]]:
    used = Counter(line for use in shelf.uses for line in use.lines)
    ranked = []
    for source in shelf.sources:
        if source.position < floor:
            continue
        for passage in source.passages:
            if passage.lines and not is_replaced(shelf, source, passage):
                reuse = sum(used[line] for line in passage.lines) / len(passage.lines)
                worth = _BY_ORIGIN[source.origin] * (1 + reuse) / (now - passage.position + 10)
                ranked.append((worth, source, passage))
    return ranked


def rank_names(shelf: Shelf, floor: int, now: int) -> list[tuple[str, int]]:
    """Names, best first, each with the position where it was last seen."""
    seen: Counter[str] = Counter()
    last: dict[str, int] = {}
    for source in shelf.sources:
        if source.position >= floor:
            names = dict.fromkeys(
                " ".join([p.names for p in source.passages]).split(), source.position
            )
            seen.update(names.keys())
            last.update(names)
    for use in shelf.uses:
        if use.position >= floor:
            for name in use.names.split():
                seen[name] += 3
                last[name] = max(use.position, last.get(name, 0))
    return sorted(
        last.items(), key=lambda e: log(now - e[1] + 10) + log(len(e[0])) - log(seen[e[0]])
    )


def is_replaced(shelf: Shelf, source: Source, passage: Passage) -> bool:
    for line in shelf.removed.keys() & passage.lines:
        position, path = shelf.removed[line]
        if position > passage.position and (not source.path or same_file(source.path, path)):
            return True
    return False
