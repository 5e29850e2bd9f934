"""How large a view is: the provider's last word on it, plus an estimate of what is new."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import xxhash

from fanfold.archive.records import Route
from fanfold.dialects.request import Request, instruction_text
from fanfold.engine.request.transient import lasting_length
from fanfold.engine.state.history import History
from fanfold.folding.exempt import Tally, count_exempt, count_unanswered
from fanfold.folding.types import Fold
from fanfold.items import Item
from fanfold.models.tokens import FRAMING, count_item, count_text

T = TypeVar("T")

SCALES = (0.5, 2.5)  # outside these, a provider counted something other than the view
_TELLING = 300  # in a smaller request, the provider's fixed overhead would pass for a scale
_REMEMBERED = 4_096
_FAR, _SAMPLE = 8, 50_000  # past so many bytes for each token that matters, a sample will do

_instruction_sizes: dict[int, int] = {}  # by hash, so that nobody's text lingers here


class Instructions:
    """The system prompt and tool schemas. They come with every request and rarely change."""

    def __init__(self, request: Request, lead: list[Item]) -> None:
        self.items = lead
        self.fields = request.instructions()
        self.most = sum(map(_most, lead)) + sum(map(len, self.fields))
        self._tokens: int | None = None

    @property
    def tokens(self) -> int:
        # Not `cached_property`: in Python 3.11 every request would wait while any one counts.
        if self._tokens is None:
            messages = sum([_once(item.raw, count_item, item) for item in self.items])
            self._tokens = messages + sum([_once(raw, _count_field, raw) for raw in self.fields])
        return self._tokens


class Counted:
    """The stretch of a thread's history that was last counted, so that it need not be again."""

    def __init__(self) -> None:
        self._last: tuple[int, int, Item | None, int] = 0, 0, None, 0
        self._tallied: tuple[int, int, Item, Tally] | None = None

    def exempt(self, items: list[Item], start: int, most: int) -> int:
        """The tokens from `start` on that the default budget doesn't count, up to about `most`."""
        tally = Tally(start, working=bool(start))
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
    """A view's size in o200k tokens. Counting takes time, so it waits until it matters.

    `most_exempt` is 0 unless the default budget is in force.
    """

    def __init__(
        self,
        instructions: Instructions,
        history: History,
        fold: Fold | None,
        enough: int,
        counted: Counted,
        most_exempt: int = 0,
    ) -> None:
        self.instructions = instructions
        self.history = history
        self.fold = fold
        self._enough = enough  # past this, the rest is judged by its length
        self._base, start = (fold.tokens, fold.length - 1) if fold else (0, 0)
        self._folded_exempt, self._cut = (fold.exempt, fold.cut) if fold else (0, 0)
        if history.summaries and history.summaries[-1] >= start:
            self._base, start = 0, history.summaries[-1]  # the provider reads nothing before it
            self._folded_exempt, self._cut = 0, start
        self._most_exempt = most_exempt
        self._exempt: int | None = None if most_exempt else 0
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
            self._tokens = self.instructions.tokens + self._base + self._count()
        return self._tokens

    @property
    def exempt(self) -> int:
        """Of the tokens, those that the default budget doesn't count."""
        if self._exempt is None:
            items = self.history.items
            tail = self._counted.exempt(items, self._cut, self._most_exempt)
            unanswered = count_unanswered(items, lasting_length(items), self._most_exempt)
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


class Reading(msgspec.Struct, frozen=True):
    """What the provider said that a view held."""

    estimate: Estimate
    reported: int
    route: Route
    at: float = 0.0  # when the request was made

    def credible(self) -> bool:
        return self.reported >= self.estimate.tokens * SCALES[0]

    def calibrate(self) -> None:
        ratio = self.reported / max(1, self.estimate.tokens)
        if self.estimate.tokens >= _TELLING and SCALES[0] <= ratio <= SCALES[1]:
            self.route.scale = ratio

    def precedes(self, later: Estimate, route: Route) -> bool:
        """Whether the later view is this one with more messages."""
        earlier = self.estimate
        handles = {each.fold and each.fold.handle for each in (earlier, later)}
        same = len(handles) == 1 and route is self.route
        return same and later.history.extends(earlier.history)


def provider_tokens(estimate: Estimate, reading: Reading | None, route: Route) -> int:
    if reading:
        reading.calibrate()
        if reading.precedes(estimate, route) and reading.credible():
            new = estimate.tokens - reading.estimate.tokens
            return reading.reported + round(new * route.scale)
    return round(estimate.tokens * route.scale)


def count_state(fold: Fold) -> int:
    return sum(_once(raw, lambda message: count_text(message.decode()), raw) for raw in fold.state)


def count_items(items: Sequence[Item], enough: int) -> int:
    """Exact up to `enough` tokens from the end. The rest is taken to be as dense as those."""
    far = enough > _SAMPLE and sum([len(item.raw) for item in items]) > _FAR * enough
    if far and (rough := _projected(items, _SAMPLE)) > 2 * enough:
        return rough
    return _projected(items, enough)


def _projected(items: Sequence[Item], enough: int) -> int:
    counted, at = 0, len(items)
    while at and counted <= enough:
        at -= 1
        counted += count_item(items[at])
    if not at:
        return counted
    text, fixed = _measure(items[at:])
    rest_text, rest_fixed = _measure([item for item in items[:at] if item.tokens is None])
    known = sum(item.tokens or 0 for item in items[:at])
    return counted + known + rest_fixed + round(rest_text * (counted - fixed) / max(1, text))


def _measure(items: Sequence[Item]) -> tuple[int, int]:
    parts = [part for item in items for part in item.parts]
    return sum(len(part.text) for part in parts), sum(FRAMING + part.tokens for part in parts)


def _most(item: Item) -> int:
    if item.tokens is not None:
        return item.tokens
    return len(item.raw) + sum(part.tokens for part in item.parts)  # a token is at least a byte


def _count_field(field: msgspec.Raw) -> int:
    return FRAMING + count_text(instruction_text(field))


def _once(raw: bytes | msgspec.Raw, count: Callable[[T], int], value: T) -> int:
    key = xxhash.xxh3_128_intdigest(raw)
    if (tokens := _instruction_sizes.get(key)) is None:
        if len(_instruction_sizes) >= _REMEMBERED:
            _instruction_sizes.clear()
        tokens = _instruction_sizes[key] = count(value)
    return tokens
