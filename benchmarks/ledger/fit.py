"""Fits the ledger's ranking weights to recordings, and cross-validates them by source.

python benchmarks/ledger/fit.py FOLDER [--write] [--validate BUDGET ...]

At points along each recording, every line and name on the shelf is labelled with how much the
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

from fanfold.folding import weights
from fanfold.folding.notes import Notes
from fanfold.folding.passages import lines_in
from fanfold.folding.ranking import family
from fanfold.folding.signals import Signal, Signals
from fanfold.models.tokens import count_item

FIRST, EVERY, HORIZON = 20_000, 12_000, 36_000  # tokens of history
UNNEEDED_KEPT = 0.04  # the share of unneeded rows that is sampled
RIDGE = 5.0
SHARING = 0.7

Row = tuple[Signal, float, float]  # signals, need, and how many rows this one stands for


def examples(recording: Recording) -> Iterator[tuple[str, Row]]:
    items, notes, chance = recording.items, Notes(), random.Random(0)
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
        notes.read(items[:now])
        signals = Signals(notes.shelf, 0, now)

        def sampled(key: int | str, need: Counter[int | str] = need) -> float:
            return 1 if key in need else (chance.random() < UNNEEDED_KEPT) / UNNEEDED_KEPT

        for source in signals.sources:
            shared = signals.of_source(source)
            for passage, signal in signals.of_passages(source):
                for line in passage.lines:
                    if count := sampled(line):
                        row = (
                            shared | signal | signals.of_line(signals.past_of(line)),
                            need[line],
                            count,
                        )
                        yield family(source), row
        for name in signals.name_seen_at:
            if count := sampled(name):
                yield "name", (signals.of_name(name), need[name], count)


def regression(rows: list[Row]) -> dict[str, float]:
    names = sorted({name for signal, _, _ in rows for name, value in signal.items() if value})
    x = np.array([[signal.get(name, 0) for name in names] for signal, _, _ in rows], dtype=float)
    need, count = (np.array([row[column] for row in rows]) for column in (1, 2))
    fitted = np.linalg.lstsq(x, np.full(len(x), np.log(need @ count / count.sum())), rcond=None)[0]
    penalty = RIDGE * np.array([not name.startswith(("from ", "any ")) for name in names]) + 0.01
    for _ in range(40):
        expected = np.exp(x @ fitted)
        slope = x.T @ (count * (need - expected)) - penalty * fitted
        curvature = (x.T * (count * expected)) @ x + np.diag(penalty)
        step = np.linalg.solve(curvature, slope)
        fitted += step / max(1, np.abs(x @ step).max() / 4)
    return {name: round(float(weight), 2) for name, weight in zip(names, fitted, strict=True)}


def fit(rows: list[tuple[str, Row]]) -> dict[str, dict[str, float]]:
    return {
        table: regression([row for kind, row in rows if kind == table])
        for table in ("file", "call", "other", "name")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the package's weights")
    parser.add_argument("--validate", type=int, nargs="+", default=[], metavar="BUDGET")
    options = parser.parse_args()
    recordings = load(options.folder)
    rows: dict[str, list[tuple[str, Row]]] = {}
    for recording in recordings:
        rows.setdefault(recording.source, []).extend(examples(recording))

    tables = fit([row for part in rows.values() for row in part])
    text = '"""Written by benchmarks/ledger/fit.py. See signals.py for what each stands for."""\n'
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
                totals[budget] += replay(recording, budget)
    for budget, total in totals.items():
        print(f"budget {budget}, each source held out: {summary(total)}")


if __name__ == "__main__":
    main()
