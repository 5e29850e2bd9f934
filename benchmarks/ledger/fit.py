"""Fits the ledger's ranking weights to recordings, and cross-validates them by source.

python benchmarks/ledger/fit.py FOLDER [--write] [--validate BUDGET ...] [--model MODEL]

At points along each recording, every stored line and name is labelled with how much the
following steps needed it. A step shares one unit among all that it needed, since it comes out
short if any of that is missing. The model is a Poisson regression with a ridge penalty.
"""

import argparse
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from recordings import Recording, load
from replay import replay, summary

from fanfold.folding.analysis.passages import lines_in
from fanfold.folding.analysis.reader import HistoryReader
from fanfold.folding.ranking import weights
from fanfold.folding.ranking.features import Signal, Signals, static_signals
from fanfold.folding.ranking.scorer import is_ranked
from fanfold.models.prices import find_prices
from fanfold.models.tokens import count_item
from fanfold.settings import Settings

FIRST, EVERY, HORIZON = 20_000, 12_000, 36_000  # tokens of history
UNNEEDED_KEPT = 0.04  # the share of unneeded rows that is sampled
RIDGE = 50.0
SHARING = 0.7
MOST_NEED = 1.5  # or a few commands that are run again and again would decide everything

Row = tuple[Signal, float, float]  # signals, need, and how many rows this one stands for
Tables = dict[str, dict[str, float]]


def examples(recording: Recording) -> Iterator[tuple[str, Row]]:
    items, reader, chance = recording.items, HistoryReader(), random.Random(0)
    ends = list(itertools.accumulate(map(count_item, items), initial=0))
    due = FIRST
    for index, step in enumerate(recording.steps):
        now = step.position
        if ends[now] < due:
            continue
        due = ends[now] + EVERY
        need: Counter[int | str] = Counter()
        for later in recording.steps[index:]:
            if ends[later.position] - ends[now] > HORIZON:
                break
            old = [piece for piece, at in later.reused.items() if at < now]
            for piece in old:
                for key in lines_in(piece) if " " in piece else [piece]:
                    need[key] += len(old) ** -SHARING
        reader.read(items[:now])
        signals = Signals(reader.store, 0, now)

        def sampled(key: int | str, need: Counter[int | str] = need) -> float:
            return 1 if key in need else (chance.random() < UNNEEDED_KEPT) / UNNEEDED_KEPT

        for source in filter(is_ranked, signals.sources):
            shared = signals.of_source(source)
            for passage, signal in signals.of_passages(source):
                signal |= static_signals(passage)
                for line in passage.lines:
                    if count := sampled(line):
                        row = (
                            shared | signal | signals.of_line(signals.past_of(line)),
                            need[line],
                            count,
                        )
                        yield "line", row
        for name in signals.name_seen_at:
            if count := sampled(name):
                yield "name", (signals.of_name(name), need[name], count)


def regression(
    x: np.ndarray, rows: list[Row], penalty: np.ndarray, fitted: np.ndarray
) -> np.ndarray:
    need = np.minimum([row[1] for row in rows], MOST_NEED)
    count = np.array([row[2] for row in rows])
    for _ in range(30):
        expected = np.exp(x @ fitted)
        slope = x.T @ (count * (need - expected)) - penalty * fitted
        curvature = (x.T * (count * expected)) @ x + np.diag(penalty)
        step = np.linalg.solve(curvature, slope)
        fitted = fitted + step / max(1, np.abs(x @ step).max() / 4)
    return fitted


def fit_table(rows: list[Row]) -> dict[str, float]:
    names = sorted({name for signal, _, _ in rows for name in signal})
    x = np.array([[signal.get(name, 0) for name in names] for signal, _, _ in rows], dtype=float)
    level = np.array([name.startswith(("from ", "any ")) for name in names])
    mean, spread = np.where(level, 0, x.mean(0)), np.where(level, 1, x.std(0) + 1e-3)
    penalty = np.where(level, 0.01, RIDGE)
    fitted = regression((x - mean) / spread, rows, penalty, level * -5.0) / spread
    fitted -= level * (fitted @ mean)
    return {name: round(float(weight), 2) for name, weight in zip(names, fitted, strict=True)}


def fit(rows: list[tuple[str, Row]]) -> Tables:
    return {kind: fit_table([row for of, row in rows if of == kind]) for kind in ("line", "name")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    parser.add_argument("--validate", type=int, nargs="+", default=[], metavar="BUDGET")
    parser.add_argument("--model", help="time the folds by its prices, as with the default budget")
    options = parser.parse_args()
    prices = find_prices(options.model, Settings()) if options.model else None
    recordings = load(options.folder)
    rows: dict[str, list[tuple[str, Row]]] = {}
    for recording in recordings:
        rows.setdefault(recording.source, []).extend(examples(recording))

    tables = fit([row for part in rows.values() for row in part])
    text = '"""Written by benchmarks/ledger/fit.py. See features.py for what each stands for."""\n'
    text += "\nWEIGHTS = {\n"
    for name, table in tables.items():
        entries = "".join(f'        "{signal}": {weight},\n' for signal, weight in table.items())
        text += f'    "{name}": {{\n{entries}    }},\n'
    text += "}\n"
    Path(weights.__file__).write_text(text) if options.write else print(text)

    totals = {budget: Counter[str]() for budget in options.validate}
    for held_out in rows if totals else ():
        weights.WEIGHTS.update(fit([r for s, part in rows.items() if s != held_out for r in part]))
        for recording, budget in itertools.product(recordings, totals):
            if recording.source == held_out:
                totals[budget] += replay(recording, budget, prices)
    for budget, total in totals.items():
        print(f"budget {budget}, each source held out: {summary(total)}")


if __name__ == "__main__":
    main()
