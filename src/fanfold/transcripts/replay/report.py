"""Adds up a replay, and picks among the budgets that it tried."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from fanfold.settings import Settings
from fanfold.transcripts.replay.batch import FileResult, Replayed
from fanfold.transcripts.replay.tally import Tally, total

TOLERABLE = 0.02  # the share of short steps up to which the cheaper budget is the better one

Budget = int | Literal["default"]


def budget_of(settings: Settings) -> Budget:
    """Name a trial's budget. The default is no size, since it times its folds by prices."""
    return settings.budget or 0 if settings.chosen("budget") else "default"


@dataclass
class Comparison:
    recorded: Tally
    trials: list[Tally]  # one for each budget

    @property
    def priced(self) -> bool:
        """Whether costs are known. If not, only tokens can be compared."""
        return self.recorded.cost > 0

    def saved(self, trial: int) -> float:
        """Return the saving as a share of the recorded cost, or else of the tokens."""
        was, now = self.recorded, self.trials[trial]
        return 1 - now.cost / was.cost if self.priced else 1 - now.tokens / max(1, was.tokens)


class Report:
    def __init__(self, results: Sequence[FileResult], budgets: Sequence[Budget]) -> None:
        results = sorted(results, key=lambda result: (result.file.path, result.share))
        played = [found for result in results for found in result.replayed if found.recorded]
        rows = [(r, Comparison(total(r.recorded), list(map(total, r.trials)))) for r in played]
        self.budgets = budgets
        self.rows = sorted(rows, key=lambda row: (-row[1].recorded.cost, -row[1].recorded.tokens))
        self.skipped: Counter[str] = sum((result.skipped for result in results), Counter())
        self.errors = {result.file: result.error for result in results if result.error}
        calls = _distinct_calls(played)
        self.copies = sum(len(replayed.ids) for replayed in played) - len(calls)
        self.total = self._compare(calls)

        def among(wanted: Callable[[Tally], object]) -> Comparison:
            chosen = {id(replayed) for replayed, sums in rows if wanted(sums.recorded)}
            return self._compare([call for call in calls if id(call[0]) in chosen])

        self.compacted = among(lambda was: was.compactions)
        self.others = among(lambda was: not was.compactions)
        # The conversations in which the client's own losses can be counted.
        self.lost_known = among(lambda was: not was.lost_unknown)
        self.short_known = among(lambda was: not was.short_unknown)

    @property
    def best(self) -> int:
        """The trial that saves most with few short steps, or else the one with the fewest."""
        trials = self.total.trials
        return max(
            range(len(trials)),
            key=lambda at: (
                -max(TOLERABLE, trials[at].short_share),
                self.total.saved(at),
                self.budgets[at] == "default",
                self.budgets[at] or float("inf"),
            ),
        )

    def _compare(self, calls: Sequence[tuple[Replayed, int]]) -> Comparison:
        trials = range(len(self.budgets))
        return Comparison(
            total(replayed.recorded[at] for replayed, at in calls),
            [total(replayed.trials[trial][at] for replayed, at in calls) for trial in trials],
        )


def _distinct_calls(played: Sequence[Replayed]) -> list[tuple[Replayed, int]]:
    """List each call once: a client that forks or resumes copies calls into the new file."""
    first: dict[str, Replayed] = {}
    return [
        (replayed, at)
        for replayed in played
        for at, id in enumerate(replayed.ids)
        if not id or first.setdefault(id, replayed) is replayed
    ]
