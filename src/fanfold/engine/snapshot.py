"""The facts of one request at one moment. Deciding on a fold and building it need nothing else."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from fanfold.archive.records import Gauge, Identity, ModelLimits
from fanfold.dialects.request import Request
from fanfold.engine.orders import Orders, Recalled
from fanfold.engine.render import render
from fanfold.engine.sizes import Estimate, Instructions, ReportedSize, count_state
from fanfold.folding.plan import Limits, find_limits, follows_prices
from fanfold.folding.timing import Growth
from fanfold.folding.types import Fold
from fanfold.identity.history import History
from fanfold.identity.rewrites import Volatile, find_volatile, stable_length
from fanfold.models.listings import LocalServer
from fanfold.models.prices import Prices
from fanfold.settings import Settings
from fanfold.upstream import Upstream

T = TypeVar("T")

_SAMPLE = 200  # recent messages, from which the share of replies among many is judged


class _Lazy(Generic[T]):
    """A `cached_property` without Python 3.11's lock, on which all requests would wait for one."""

    def __init__(self, compute: Callable[["Snapshot"], T]) -> None:
        self._compute = compute

    def __get__(self, snapshot: "Snapshot", _: type) -> T:
        if snapshot is None:
            return self
        value = vars(snapshot)[self._compute.__name__] = self._compute(snapshot)
        return value


class Snapshot(msgspec.Struct, frozen=True, eq=False, kw_only=True, dict=True):
    """One request, with what is known of its conversation and its model.

    Sizes are in the provider's tokens unless they say o200k. Nothing is counted until it is asked.
    """

    owner: str
    request: Request
    upstream: Upstream
    settings: Settings
    at: float  # when the request arrived

    history: History
    identity: Identity
    instructions: Instructions
    estimate: Estimate  # of the view under `fold`
    fold: Fold | None = None  # the one in force
    unforced: Fold | None = None  # that one, or what it was before a smaller model's window
    last_number: int = 0  # of the conversation's newest fold, even if a rewrite has voided that
    orders: Orders
    recalled: tuple[Recalled, ...] = ()  # that go out with `fold`
    stalled_at: int = 0  # up to this size, a fold is known to free too little
    report: ReportedSize | None = None  # on the conversation's last request
    reported: int = 0  # the size of this one, once the provider has answered

    model: ModelLimits  # a copy
    server: LocalServer | None
    window: int
    client_limit: int | None  # where the client would compact by itself
    prices: Prices | None  # only where they time the folds
    binds_thinking: bool  # the model signs its thinking against all that precedes it
    alternates: bool  # it refuses two user messages in a row

    def to_provider(self, o200k: float) -> int:
        return round(o200k * self.model.scale)

    def to_o200k(self, tokens: float) -> int:
        return int(tokens / self.model.scale)

    def room(self, size: int) -> int:
        """The o200k tokens that a request of this size leaves for a fold and its tail."""
        return self.to_o200k(size) - self.instructions.tokens

    @property
    def held(self) -> int:
        """The o200k tokens of the fold and its tail."""
        return self.estimate.tokens - self.instructions.tokens

    @_Lazy
    def tokens(self) -> int:
        """The view's size: the provider's last word on it, plus an estimate of what is new."""
        if self.reported:
            return self.reported
        if (report := self.report) and report.precedes(self.estimate, self.model):
            return report.tokens + self.to_provider(self.estimate.tokens - report.estimate.tokens)
        return self.to_provider(self.estimate.tokens)

    @_Lazy
    def limits(self) -> Limits:
        # Settings carried over the cut are instructions too: no fold can free them.
        fixed = self.instructions.tokens + (count_state(self.fold) if self.fold else 0)
        growth = self.growth if follows_prices(self.settings) else None
        found = self._limits(self.to_provider(fixed), growth)
        if self.fold and self.fold.suspended:
            return found
        if self.volatile.churns:
            return replace(found, due=found.threshold)
        # Only what the client leaves alone can be folded to any lasting gain.
        later = found.due + self.to_provider(self.volatile.tokens)
        return replace(found, due=min(later, found.threshold))

    @_Lazy
    def soonest_due(self) -> int:
        """The least size at which a fold could be due, found without counting."""
        return self._limits(0, None).due

    @property
    def gauge(self) -> Gauge:
        automatic = self.settings.enabled and self.settings.threshold
        return Gauge(self.tokens, self.window, self.limits.due if automatic else 0)

    @_Lazy
    def growth(self) -> Growth:
        items, first = self.history.items, self.fold.length - 1 if self.fold else 0
        recent = items[max(first, len(items) - _SAMPLE) :]
        replies = sum([item.role == "assistant" != last.role for last, item in pairwise(recent)])
        replies = replies * (len(items) - first) // max(1, len(recent))
        share = min(1, self.estimate.exempt / max(1, self.held))
        exempt = round(share * max(0, self.tokens - self.instructions.tokens * self.model.scale))
        return Growth(self.fold, replies, self.tokens, exempt)

    @_Lazy
    def volatile(self) -> Volatile:
        """The end of the history that its client is expected to change."""
        return find_volatile(self.history, self.identity.rewrites, self.to_o200k(self.window))

    @property
    def stable(self) -> int:
        """How much of the history the next request will repeat."""
        return max(self.volatile.start, self.fold.length if self.fold else 0)

    @property
    def anchor_length(self) -> int:
        """How much of the history a new fold is anchored in."""
        if not self.orders.pins:
            return self.stable
        # Pins must not be anchored in an opening that other conversations share.
        return max(self.stable, min(self.identity.began + 1, stable_length(self.history.items)))

    def hides_pins(self, cut: int) -> bool:
        """Whether the provider's own summary, before which it reads nothing, follows this cut."""
        summaries = self.history.summaries
        return bool(self.orders.pins and summaries) and cut < summaries[-1] < self.anchor_length

    def entries(self) -> list[Any]:
        """The messages to send."""
        lead = len(self.instructions.items)
        return render(self.request, lead, self.history, self.fold, self.recalled, self.alternates)

    def _limits(self, instructions: int, growth: Growth | None) -> Limits:
        sizes = self.window, self.request.reply_room(), instructions
        found = find_limits(self.settings, *sizes, self.prices, growth, self.client_limit)
        if self.fold and self.fold.suspended:
            past = self.fold.after >= found.threshold
            return replace(found, due=found.fits if past else found.threshold)
        return found
