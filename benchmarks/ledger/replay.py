"""Replays recordings through the planner and the ledger, without a proxy: cost against forgetting.

python benchmarks/ledger/replay.py FOLDER --budget 40000 60000

The default budget is timed by prices: for that, use `--budget 100000 --model gpt-5.6`. Many short
steps lack only a call's own description, timeout or option, which a model can write again.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from recordings import Recording, load

from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.plan import Room, plan_fold
from fanfold.folding.timing import Growth, is_due, priced_budget
from fanfold.folding.types import Fold, FoldSpec, Narrative
from fanfold.models.prices import Prices, find_prices
from fanfold.models.tokens import count_item, count_text
from fanfold.settings import Settings

READ, WRITE, OUTPUT = 0.1, 1.25, 5.0  # prices, in uncached input tokens
SMALLEST_CACHED = 1_024
NARRATIVE_PROMPT, NARRATIVE, NARRATIVE_SHARE = 300, 650, 0.05  # tokens; a share of the budget
WINDOW = 400_000


def replay(
    recording: Recording,
    budget: int,
    prices: Prices | None = None,
    on_fold: Callable[[Ledger, int, FoldSpec, str], None] | None = None,
    on_short: Callable[[int, list[str]], None] | None = None,
) -> Counter[str]:
    """With `prices`, the budget is the default one, and folds are timed by them."""
    read = prices.rates().cache_read / prices.rates().input if prices else READ
    last, replies, dearest = None, 0, 0.0
    items, ledger, total = recording.items, Ledger(), Counter[str]()
    ends = list(itertools.accumulate(map(count_item, items), initial=0))
    filler = min(NARRATIVE, int(budget * NARRATIVE_SHARE))
    cut, fold, fold_tokens, cached, cached_direct, lost = 0, "", 0, 0, 0, 0
    for step in recording.steps:
        now = step.position
        before, replies = fold_tokens + ends[now] - ends[cut], replies + 1
        growth = Growth(last, replies, before)
        due = priced_budget(budget, prices, 0, growth)
        if is_due(growth, due, prices, expired=False, asked=bool(user_words(items[now - 1]))):
            plan = plan_fold(items[:now], Room(min(budget, due), WINDOW), earliest=cut)
            if plan and plan.cut > cut:
                cut, narrative = plan.cut, Narrative(" word" * filler, plan.cut)
                spec = FoldSpec(
                    cut=cut,
                    room=plan.ledger,
                    spare=plan.spare,
                    narrative=narrative,
                    handle="h" * 26,
                )
                fold = ledger.write(items[:now], spec).text
                fold_tokens = count_text(fold)
                narrating = read * cached + NARRATIVE_PROMPT + OUTPUT * filler
                after = fold_tokens + ends[now] - ends[cut]
                sizes = {"before": before, "after": after, "saved": ends[now] - after}
                last, replies = Fold(handle="", anchor=b"", length=now, number=0, **sizes), 0
                dearest = max(dearest, narrating + WRITE * after)
                total["cost"] += narrating
                total["folds"] += 1
                cached = recording.instructions if recording.instructions >= SMALLEST_CACHED else 0
                lost = sum(at < cut and text not in fold for at, text in recording.typed)
                if on_fold:
                    on_fold(ledger, now, spec, fold)
        size = recording.instructions + fold_tokens + ends[now] - ends[cut]
        direct = recording.instructions + ends[now]
        total["cost"] += read * cached + WRITE * (size - cached)
        total["direct"] += read * cached_direct + WRITE * (direct - cached_direct)
        cached, cached_direct = size, direct

        missed = [piece for piece, at in step.reused.items() if at < cut and piece not in fold]
        if missed:  # it may yet stand inside a longer line
            tail = "\n".join(item.plain() for item in items[cut:now])
            missed = [piece for piece in missed if piece not in tail]
        if missed and on_short:
            on_short(now, missed)
        total.update(steps=1, short=bool(missed), typed_missed=lost)
        total["typed"] += sum(at < now for at, _ in recording.typed)
        total["names"] += sum(" " not in piece for piece in step.reused)
        total["names_missed"] += sum(" " not in piece for piece in missed)
    total["losing"] = total["cost"] > total["direct"] + dearest
    return total


def summary(total: Counter[str]) -> str:
    def percent(part: str, whole: str) -> str:
        return f"{100 * total[part] / max(1, total[whole]):.2f}%"

    return (
        f"cost {total['cost'] / total['direct']:.3f}, short steps {percent('short', 'steps')},"
        f" names missed {percent('names_missed', 'names')},"
        f" user messages missed {percent('typed_missed', 'typed')}, {total['folds']} folds,"
        f" {total['losing']} conversations dearer than direct plus one fold"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=int, nargs="+", required=True)
    parser.add_argument("--model", help="time the folds by its prices, as with the default budget")
    options = parser.parse_args()
    prices = find_prices(options.model, Settings()) if options.model else None
    recordings = load(options.folder)
    for budget in options.budget:
        totals = (replay(recording, budget, prices) for recording in recordings)
        print(f"budget {budget}: {summary(sum(totals, Counter()))}", flush=True)


if __name__ == "__main__":
    main()
