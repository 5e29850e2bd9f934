"""Chooses the tool result that carries the part of a fold that was drawn from tool output.

In a user message, models and safety checks would take that text for the user's.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from fanfold.folding.analysis.speakers import spans_in_result, user_words
from fanfold.folding.analysis.tool_calls import action_of
from fanfold.folding.clips import SMALLEST_CLIP, result_sizes
from fanfold.folding.types import Carrier
from fanfold.items import Item, Part
from fanfold.models.tokens import count_item

TINY = 150  # tokens; the newest exchange of this size will do
SMALL_SHARE, MAX_SHARE = 0.04, 0.35  # of the fold's room, for an exchange from before the cut
_COMPARED = 200  # exchanges


class ToolExchange(NamedTuple):
    """One run of the assistant's messages, and the results that follow it."""

    positions: tuple[int, ...]
    result: int  # the message with the last result that could carry a record
    call_id: str


def choose_carrier(
    items: Sequence[Item],
    *,
    earliest: int,
    cut: int,
    carried: Sequence[int],
    room: int,
    can_carry: Callable[[Item, Item, str], bool],
    reply_before_user: bool,
    spare_tail: bool = False,
) -> Carrier | None:
    """The cheapest exchange from `earliest` on, before the newer messages where that is possible.

    `can_carry` is given the messages of a call and of its result, and the call's id. With
    `reply_before_user`, a user's message should not come straight after a result. With
    `spare_tail`, the tail is changed only as a last resort.
    """
    in_tail = list(_exchanges(items, cut, len(items), can_carry))[::-1]
    if in_tail and not spare_tail and _opens_tail(items, cut, in_tail[0]):
        return Carrier(in_tail[0].result, in_tail[0].call_id)

    start = max(earliest, _turn_under_way(items, cut))
    folded = (
        exchange
        for exchange in _exchanges(items, start, cut, can_carry)
        if _stands_alone([items[at] for at in exchange.positions])
    )
    bridge = _reply_before(items, cut) if reply_before_user else ()
    options = [_carried(items, exchange, carried, bridge) for exchange in islice(folded, _COMPARED)]
    options.sort(key=lambda carrier: max(carrier.tokens, TINY))
    small = room * (MAX_SHARE if spare_tail else SMALL_SHARE)
    for option in options:
        if option.tokens > max(small, min(TINY, room * MAX_SHARE)):
            break
        adjoins_tail = option.position == cut - 1  # so nothing has happened since, out of view
        if adjoins_tail or not any(_goes_stale(items[at]) for at in option.added):
            return option
    if in_tail:
        return Carrier(in_tail[0].result, in_tail[0].call_id)

    def unbridged(carrier: Carrier) -> Carrier:
        added = tuple(at for at in carrier.added if at not in bridge)
        return carrier._replace(added=added, tokens=_size(items, added))

    def clipped(carrier: Carrier) -> Carrier:
        sizes = [size for at in carrier.added for _, size in result_sizes(items[at])]
        freed = sum(max(0, size - SMALLEST_CLIP) for size in sizes)
        return carrier._replace(tokens=carrier.tokens - freed, clipped=True)

    # The reply is worth having in view anyway, so it may take more.
    most = room * MAX_SHARE
    for group, limit in (
        (options, most + min(most, _size(items, bridge))),
        (list(map(unbridged, options)), most),
    ):
        for carrier in (*group[:1], *map(clipped, group)):
            if carrier.tokens <= limit:
                return carrier
    return None


def _exchanges(
    items: Sequence[Item], start: int, end: int, can_carry: Callable[[Item, Item, str], bool]
) -> Iterator[ToolExchange]:
    """Those that could carry a record, newest first."""

    def side(position: int) -> str:
        item = items[position]
        return "calls" if item.role == "assistant" else "results" if item.has("result") else ""

    results: list[int] = []
    for kind, run in groupby(reversed(range(start, end)), side):
        positions = list(run)
        if kind == "calls" and results:
            made = ((at, p) for at in positions for p in items[at].parts if p.kind == "call")
            calls = {id: (at, call) for at, call in made for id in call.ids}
            answers = ((at, part) for at in results for part in reversed(items[at].parts))
            for at, result in answers:
                if result.kind == "result" and (id := result.id_in(calls)) in calls:
                    made_at, call = calls[id]
                    if _is_plain(call, result) and can_carry(items[made_at], items[at], result.id):
                        yield ToolExchange(tuple(sorted(positions + results)), at, result.id)
                        break
        results = positions if kind == "results" else []


def _is_plain(call: Part, result: Part) -> bool:
    """A result that is final, and that does not speak for the user or hold instructions."""
    if call.late or result.late:
        return False
    return spans_in_result(call, result)[0].speaker == "output"


def _goes_stale(item: Item) -> bool:
    """Whether it asks for a file's text or a task's state, which would be taken for today's."""
    actions = (action_of(part) for part in item.parts if part.kind == "call")
    return any(action.reads or action.kind in ("todo", "wait") for action in actions)


def _opens_tail(items: Sequence[Item], cut: int, exchange: ToolExchange) -> bool:
    """Whether the record would come before the user's newer words and the model's next step."""
    answered = any(item.role == "assistant" for item in items[exchange.result :])
    return answered and not any(map(user_words, items[cut : exchange.result + 1]))


def _turn_under_way(items: Sequence[Item], cut: int) -> int:
    """Where the exchanges begin that have the reasoning which the provider asks of the tail.

    Until the user speaks again, it takes all that follows the fold for one turn, and clients drop
    the reasoning of earlier turns.
    """
    replies = (at for at in reversed(range(len(items))) if items[at].role == "assistant")
    recent = items[min(cut, next(replies, cut)) :]  # the tail may hold no reply
    if any(map(user_words, items[cut:])) or not any(map(_has_reasoning, recent)):
        return 0
    return next((at for at in reversed(range(cut)) if user_words(items[at])), 0)


def _has_reasoning(item: Item) -> bool:
    return item.has("thinking") or b'"thought_signature"' in item.raw


def _stands_alone(exchange: Sequence[Item]) -> bool:
    """Whether it is valid without its neighbours, and brings back no word of the user's."""
    parts = [part for item in exchange for part in item.parts]
    if any(part.late or part.kind in ("summary", "opaque") for part in parts):
        return False
    own = {id: part.id for part in parts if part.kind == "call" for id in part.ids}
    calls = [part.id for part in parts if part.kind == "call"]
    results = [own.get(part.id_in(own), part.id) for part in parts if part.kind == "result"]
    return sorted(calls) == sorted(results) and not any(map(user_words, exchange))


def _reply_before(items: Sequence[Item], cut: int) -> tuple[int, ...]:
    """The reply that a tail which opens with the user's message answers."""
    if not 0 < cut < len(items) or items[cut].role != "user":
        return ()
    before = next((at for at in reversed(range(cut)) if items[at].role != "system"), 0)
    return (before,) if items[before].role == "assistant" and not items[before].has("call") else ()


def _carried(
    items: Sequence[Item], exchange: ToolExchange, carried: Sequence[int], bridge: tuple[int, ...]
) -> Carrier:
    added = tuple(at for at in (*exchange.positions, *bridge) if at not in carried)
    return Carrier(exchange.result, exchange.call_id, added, _size(items, added))


def _size(items: Sequence[Item], positions: Sequence[int]) -> int:
    return sum(count_item(items[at]) for at in positions)
