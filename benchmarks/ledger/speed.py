"""The ledger's processor time and memory, on recordings joined into one history of any size.

python benchmarks/ledger/speed.py FOLDER
"""

import argparse
import itertools
import statistics
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from recordings import load

from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import FoldSpec
from fanfold.items import Item


def milliseconds(job: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    job(*arguments)
    return 1000 * (time.process_time() - started)


def history_of(items: list[Item], size: int) -> list[Item]:
    history = []
    for item in itertools.cycle(items):
        history.append(item)
        if (size := size - len(item.raw)) < 0:
            break
    return history


def spec(history: list[Item]) -> FoldSpec:
    return FoldSpec(cut=len(history) - 4, room=45_000, spare=8_000, handle="handle")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    recordings = sorted(load(parser.parse_args().folder), key=lambda r: -len(r.items))
    items = [item for recording in recordings for item in recording.items]
    Ledger().write(items[:50], spec(items[:50]))  # loads the tokenizer
    for size in (400_000, 3_000_000, 30_000_000):
        history, ledger = history_of(items, size), Ledger()
        cold = milliseconds(ledger.write, history[:-200], spec(history[:-200]))
        ends = range(len(history) - 198, len(history) + 1, 2)
        turns = [milliseconds(ledger.observe, history[:end]) for end in ends]
        warm = milliseconds(ledger.write, history, spec(history))
        whole = milliseconds(Ledger().write, history, spec(history))
        tracemalloc.start()
        ledger = Ledger()
        ledger.observe(history)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(
            f"{size / 1e6:g} MB, {len(history)} messages:"
            f" analysing a turn {statistics.median(turns):.2f} ms, fold {warm:.0f} ms,"
            f" cold fold {max(cold, whole):.0f} ms, memory {held / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
