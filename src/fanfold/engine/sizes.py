"""How large a view is: the provider's last word on it, plus an estimate of what is new."""

import threading
from collections.abc import Callable, Sequence

import msgspec
import xxhash
from cachetools import LRUCache, cached

from fanfold.archive.records import ModelLimits
from fanfold.dialects.request import Request, instruction_text
from fanfold.engine.orders import Recalled
from fanfold.folding.exempt import ExemptCount, count_exempt, count_unanswered
from fanfold.folding.plan import follows_prices
from fanfold.folding.types import Fold
from fanfold.identity.history import History
from fanfold.identity.rewrites import stable_length
from fanfold.items import Item
from fanfold.models.tokens import FRAMING, SCALES, count_item, count_items, count_text
from fanfold.settings import Settings

_TELLING = 300  # in a smaller request, the provider's fixed overhead would pass for a scale


class Instructions:
    """The system prompt and tool schemas. They come with every request and rarely change."""

    def __init__(self, request: Request, lead: list[Item], report: "ReportedSize | None") -> None:
        self.items = lead
        self.partly_stored = request.dialect.has_stored_prompt(request.fields)
        # The o200k tokens of what the provider holds, which only its usage shows.
        earlier = report.estimate.instructions if report and self.partly_stored else None
        self.stored: int = earlier.stored if earlier else 0
        self.fields = request.instructions()
        self.most = sum(map(_most, lead)) + sum(map(len, self.fields)) + self.stored
        self._tokens: int | None = None

    @property
    def tokens(self) -> int:
        # Not `cached_property`: in Python 3.11 every request would wait while any one counts.
        if self._tokens is None:
            messages = sum(map(_count_instruction, self.items))
            self._tokens = messages + sum(map(_count_field, self.fields))
        return self._tokens + self.stored


class Counted:
    """The stretch of a history that was last counted, so that it need not be again."""

    def __init__(self) -> None:
        self._last: tuple[int, int, Item | None, int] = 0, 0, None, 0
        self._tallied: tuple[int, int, Item, ExemptCount] | None = None

    def exempt(self, items: list[Item], start: int, most: int) -> int:
        """The tokens from `start` on that the default budget doesn't count, up to about `most`."""
        tally = ExemptCount(start, working=bool(start))
        if self._tallied:
            first, cap, last, known = self._tallied
            same = (first, cap) == (start, most) and known.end <= len(items)
            tally = known if same and items[known.end - 1] is last else tally
        tally = count_exempt(items, tally, most)
        self._tallied = start, most, items[-1], tally
        return tally.tokens

    def note(self, items: list[Item], start: int, tokens: int) -> None:
        self._last = start, len(items), items[-1], tokens

    def reach(self, items: list[Item], start: int) -> tuple[int, int]:
        """Up to where the items from `start` on are counted, and their tokens."""
        first, end, last, tokens = self._last
        # Histories that share one item object share all those before it.
        same = first == start and 0 < end <= len(items) and items[end - 1] is last
        return (end, tokens) if same else (start, 0)


class Estimate:
    """A view's size in o200k tokens. Counting takes time, so it waits until it matters."""

    def __init__(
        self,
        instructions: Instructions,
        history: History,
        fold: Fold | None,
        settings: Settings,
        window: int,
        counted: Counted,
        recalled: Sequence[Recalled] = (),
    ) -> None:
        self.instructions = instructions
        self.history = history
        self.fold = fold
        # Past this, the rest is judged by its length.
        self._enough = 2 * min(window, settings.effective_budget or window)
        self._base, start = (fold.tokens, fold.length - 1) if fold else (0, 0)
        self._folded_exempt, self._cut = (fold.exempt, fold.cut) if fold else (0, 0)
        if history.summaries and history.summaries[-1] >= start:
            self._base, start = 0, history.summaries[-1]  # the provider reads nothing before it
            self._folded_exempt, self._cut = 0, start
        self.recalled = sum(_count_bytes(each.text.encode()) + FRAMING for each in recalled)
        self._base += self.recalled
        self._most_exempt = window if follows_prices(settings) else 0
        self._exempt: int | None = None if self._most_exempt else 0
        self._start, self._counted = start, counted
        self._tokens: int | None = None

    @property
    def most(self) -> int:
        """An upper bound that needs no counting."""
        end, known = self._counted.reach(self.history.items, self._start)
        return self.instructions.most + self._base + known + self.history.most_tokens(end)

    @property
    def tokens(self) -> int:
        if self._tokens is None:
            self._tokens = self._base + self._count()
        return self.instructions.tokens + self._tokens

    @property
    def exempt(self) -> int:
        """Of the tokens, those that the default budget doesn't count."""
        if self._exempt is None:
            items = self.history.items
            tail = self._counted.exempt(items, self._cut, self._most_exempt)
            unanswered = count_unanswered(items, stable_length(items), self._most_exempt)
            self._exempt = self._folded_exempt + tail + unanswered
        return self._exempt

    @property
    def is_counted(self) -> bool:
        return self._tokens is not None

    def _count(self) -> int:
        items, enough = self.history.items, self._enough + self.exempt
        end, known = self._counted.reach(items, self._start)
        tokens = known + count_items(items[end:], enough)
        if tokens <= enough:  # so it is exact
            self._counted.note(items, self._start, tokens)
        return tokens


class ReportedSize(msgspec.Struct, frozen=True):
    """What the provider said that a view held."""

    estimate: Estimate
    tokens: int
    model: ModelLimits
    at: float = 0.0  # when the request was made

    def calibrate(self) -> None:
        """Sets the model's token scale from this report, if it is a plausible one."""
        ratio = self.tokens / max(1, self.estimate.tokens)
        if self.estimate.tokens >= _TELLING and SCALES[0] <= ratio <= SCALES[1]:
            self.model.scale = ratio

    def precedes(self, later: Estimate, model: ModelLimits) -> bool:
        """Whether this is a credible size of the later view without its newest messages."""
        earlier = self.estimate
        handles = {each.fold and each.fold.handle for each in (earlier, later)}
        same = (model.upstream, model.model) == (self.model.upstream, self.model.model)
        continues = same and len(handles) == 1 and later.history.extends(earlier.history)
        return continues and self.tokens >= earlier.tokens * SCALES[0]


def count_state(fold: Fold) -> int:
    """The o200k tokens of the settings that a fold carries over its cut."""
    return sum(map(_count_bytes, fold.state))


def _most(item: Item) -> int:
    if item.tokens is not None:
        return item.tokens
    return len(item.raw) + sum(part.tokens for part in item.parts)  # a token is at least a byte


def _by_hash(raw: bytes | msgspec.Raw, *_: object) -> int:
    """A cache's key, so that nobody's text lingers in it."""
    return xxhash.xxh3_128_intdigest(raw)


@cached(LRUCache(4_096), _by_hash, threading.Lock())
def _count_once(raw: bytes | msgspec.Raw, count: Callable[[], int]) -> int:
    return count()


def _count_field(field: msgspec.Raw) -> int:
    return _count_once(field, lambda: FRAMING + count_text(instruction_text(field)))


def _count_instruction(item: Item) -> int:
    return _count_once(item.raw, lambda: count_item(item))


def _count_bytes(text: bytes) -> int:
    return _count_once(text, lambda: count_text(text.decode()))
