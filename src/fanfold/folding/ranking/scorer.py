"""How much the agent is expected to need each line and name again: a log-linear model."""

from functools import cache
from itertools import repeat
from math import exp
from operator import mul
from typing import NamedTuple

from fanfold.folding.analysis.passages import Passage, TextSource
from fanfold.folding.ranking.features import Past, Signal, Signals, static_signals
from fanfold.folding.ranking.weights import WEIGHTS

SHARED = 0.4  # of a passage's need, the part that is its neighbours'
NAMED = 0.005  # the least need of a line that the user has just asked about, however old it is


class Ranked(NamedTuple):
    source: TextSource
    passage: Passage
    needs: list[float]  # for each of its lines


def is_ranked(source: TextSource) -> bool:
    """Whether a source is a file or a long message. Others only tell what the work is about."""
    return bool(source.path) or source.origin == "context"


def precompute(source: TextSource) -> None:
    """Does ahead of time what ranking and choosing its passages would have to."""
    for passage in source.passages if is_ranked(source) else ():
        if passage.lines:
            _static_score(passage)
            passage.count()


def rank_passages(signals: Signals, sources: list[TextSource]) -> list[Ranked]:
    """The passages that still hold, each with the need for its lines."""

    @cache
    def factor(past: Past) -> float:
        return exp(_score(signals.of_line(past)))

    ranked, notable = [], signals.notable_lines
    for source in sources:
        base = _score(signals.of_source(source))
        found = [
            (passage, exp(base + _static_score(passage) + _score(signal)))
            for passage, signal in signals.of_passages(source)
        ]
        for index, (passage, own) in enumerate(found):
            # An edit needs all of its lines, and neighbours make an excerpt that reads as a whole.
            around = found[max(0, index - 1)][1] + found[min(index + 1, len(found) - 1)][1]
            need = own + SHARED * (around / 2 - own)
            need = max(need, NAMED * signals.topics.named(passage))
            needs = [
                need * factor(signals.past_of(line)) if line in notable else need
                for line in passage.lines
            ]
            ranked.append(Ranked(source, passage, needs))
    return ranked


def need_of_name(signals: Signals, name: str) -> float:
    """The need for each of a name's tokens."""
    return exp(_score(signals.of_name(name), "name")) / (len(name) / 5 + 1)


def _static_score(passage: Passage) -> float:
    if passage.static_score is None:
        passage.static_score = _score(static_signals(passage))
    return passage.static_score


def _score(signal: Signal, table: str = "line") -> float:
    return sum(map(mul, map(WEIGHTS[table].get, signal, repeat(0.0)), signal.values()), 0.0)
