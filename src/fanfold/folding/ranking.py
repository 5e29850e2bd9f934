"""How much the agent is expected to need each line and name again: a log-linear model."""

from math import exp
from typing import NamedTuple

from fanfold.folding.passages import Passage, Source
from fanfold.folding.signals import Signal, Signals
from fanfold.folding.weights import WEIGHTS


class Ranked(NamedTuple):
    source: Source
    passage: Passage
    needs: list[float]  # for each of its lines


def family(source: Source) -> str:
    """Which table of weights applies."""
    return "file" if source.path else "call" if source.origin == "call" else "other"


def rank_passages(signals: Signals) -> list[Ranked]:
    ranked, notable = [], signals.notable_lines
    for source in signals.sources:
        table = WEIGHTS[family(source)]
        base = _score(signals.of_source(source), table)
        for passage, signal in signals.of_passages(source):
            need = exp(base + _score(signal, table))
            needs = [
                need * exp(_score(signals.of_line(line), table)) if line in notable else need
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


def _score(signal: Signal, table: dict[str, float]) -> float:
    return sum([table.get(name, 0) * value for name, value in signal.items()])
