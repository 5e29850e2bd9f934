"""What model calls add up to."""

from collections.abc import Iterable

import msgspec

from fanfold.events import Usage
from fanfold.models.prices import Prices


class Tally(msgspec.Struct, gc=False):
    calls: int = 0
    tokens: int = 0  # of all the prompts, cached or not
    peak: int = 0
    compactions: int = 0  # fanfold's folds, or the client's own
    short: int = 0  # steps that reused something which the view lacked
    user_messages: int = 0
    lost: int = 0  # of those, how many left the view
    waited: float = 0.0  # seconds, for summaries
    untimed: int = 0  # compactions whose wait is unknown
    lost_unknown: int = 0  # compactions whose view isn't on record
    short_unknown: int = 0  # those, and the ones whose summary is encrypted
    unpriced: int = 0  # calls
    prompts: float = 0.0  # dollars, like the next two
    replies: float = 0.0
    summaries: float = 0.0

    @classmethod
    def of(cls, usage: Usage, prices: Prices | None) -> "Tally":
        tally = cls(1, usage.input, usage.prompt, unpriced=int(not prices))
        if prices:
            cost = prices.breakdown(usage)
            tally.prompts, tally.replies = cost.total - cost.output, cost.output
        return tally

    @property
    def cost(self) -> float:
        return self.prompts + self.replies + self.summaries

    @property
    def short_share(self) -> float:
        return self.short / max(1, self.calls)

    def add_summary(self, usage: Usage, prices: Prices | None) -> None:
        self.tokens += usage.input
        self.summaries += prices.cost(usage) if prices and not self.unpriced else 0.0


def total(tallies: Iterable[Tally]) -> Tally:
    columns = zip(*map(msgspec.structs.astuple, tallies), strict=True)
    named = zip(Tally.__struct_fields__, columns, strict=False)
    return Tally(**{name: (max if name == "peak" else sum)(values) for name, values in named})
