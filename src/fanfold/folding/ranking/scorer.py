"""How much the agent is expected to need each line and name again: a log-linear model."""

from functools import cache
from itertools import repeat
from math import exp
from operator import mul
from typing import NamedTuple

from fanfold.folding.analysis.passages import Passage, Source
from fanfold.folding.ranking.features import Past, Signal, Signals, looks_of
from fanfold.folding.ranking.weights import WEIGHTS

SHARED = 0.4  # of a passage's need, the part that is its neighbours'
# Set by hand, for want of data: recent records first, and one looked up before a long listing.
RECORD_WEIGHTS = {
    "from record": 3.0,
    "size of its source": -0.5,
    "size of the history": -0.3,
    "text since": -0.3,
    "words of the request": 0.5,
}


class Ranked(NamedTuple):
    source: Source
    passage: Passage
    needs: list[float]  # for each of its lines


def family(source: Source) -> str:
    """Which table of weights applies."""
    if source.path:
        return "file"
    return source.origin if source.origin in ("call", "record") else "other"


def precompute(source: Source) -> None:
    """Does ahead of time what ranking and choosing its passages would have to."""
    for passage in source.passages:
        if passage.lines:
            _looks(passage, _table(family(source)))
            if source.origin != "output":  # which is seldom quoted
                passage.count()


def rank_passages(signals: Signals, sources: list[Source]) -> list[Ranked]:
    @cache
    def factor(kind: str, past: Past) -> float:
        return exp(_score(signals.of_line(past), _table(kind)))

    ranked, notable = [], signals.notable_lines
    for source in sources:
        table = _table(kind := family(source))
        base = _score(signals.of_source(source), table)
        found = [
            (passage, exp(base + _looks(passage, table) + _score(signal, table)))
            for passage, signal in signals.of_passages(source)
        ]
        for index, (passage, own) in enumerate(found):
            # An edit needs all of its lines, and neighbours make an excerpt that reads as a whole.
            around = found[max(0, index - 1)][1] + found[min(index + 1, len(found) - 1)][1]
            need = own + SHARED * (around / 2 - own)
            needs = [
                need * factor(kind, signals.past_of(line)) if line in notable else need
                for line in passage.lines
            ]
            ranked.append(Ranked(source, passage, needs))
    return ranked


def rank_names(signals: Signals, known: set[str]) -> list[tuple[float, str]]:
    """The names that are not yet known, each with its need for a token, the highest first."""
    table = WEIGHTS["name"]
    ranked = [
        (exp(_score(signals.of_name(name), table)) / (len(name) / 5 + 1), name)
        for name in signals.name_seen_at
        if name not in known
    ]
    return sorted(ranked, reverse=True)


def _table(kind: str) -> dict[str, float]:
    return RECORD_WEIGHTS if kind == "record" else WEIGHTS[kind]


def _looks(passage: Passage, table: dict[str, float]) -> float:
    if passage.looks is None:
        passage.looks = _score(looks_of(passage), table)
    return passage.looks


def _score(signal: Signal, table: dict[str, float]) -> float:
    return sum(map(mul, map(table.get, signal, repeat(0.0)), signal.values()), 0.0)
