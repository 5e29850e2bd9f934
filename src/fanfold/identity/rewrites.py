"""Learns how far back from its end a client rewrites its history."""

from collections.abc import Sequence
from typing import NamedTuple

from fanfold.archive.records import Rewrites
from fanfold.folding.analysis.speakers import is_passing, spans_of
from fanfold.identity.history import History
from fanfold.identity.side_calls import asks_aside
from fanfold.items import Item
from fanfold.models.tokens import count_items

_SHALLOW = 8  # messages; a deeper rewrite may be a person's one edit, so it has to happen twice
_REMEMBERED = 4
_QUIET = 16  # messages without a rewrite, after which the client has stopped
_MAX_OF_WINDOW = 0.25
_MIN_STABLE = 0.2  # of the history's bytes

_MAX_REMINDERS = 3


class Volatile(NamedTuple):
    """The end of a history that its client is expected to change."""

    start: int  # a fold draws on nothing from here on
    tokens: int = 0
    churns: bool = False  # too much changes to fold around it, so a fold serves one request only


def find_volatile(history: History, seen: Rewrites | None, window: int) -> Volatile:
    end = stable_length(history.items)
    if not (depth := volatile_depth(seen, len(history))):
        return Volatile(end)
    start, most = end - depth, round(window * _MAX_OF_WINDOW)
    while start > 0 and _is_within_a_step(*history.items[start - 1 : start + 1]):
        start -= 1
    if start < 1 or history.weights[start - 1] < history.weights[end - 1] * _MIN_STABLE:
        return Volatile(end, churns=True)
    tokens = count_items(history.items[start:end], most)
    return Volatile(start, tokens) if tokens <= most else Volatile(end, churns=True)


def with_rewrite(seen: Rewrites | None, depth: int, length: int) -> Rewrites:
    """After the last `depth` messages changed, in a history that now has `length`."""
    if not seen:
        return Rewrites((depth,), length, 0)
    return Rewrites((*seen.depths, depth)[-_REMEMBERED:], length, max(0, length - seen.length))


def volatile_depth(seen: Rewrites | None, length: int) -> int:
    """How many of a history's last messages the client is expected to change."""
    if not seen or length - seen.length > max(_QUIET, 2 * seen.interval):
        return 0
    *others, deepest = sorted(seen.depths)
    return deepest if deepest <= _SHALLOW else max(others, default=0)


def _is_within_a_step(before: Item, after: Item) -> bool:
    """A view that ended between these could not be sent to ask for a narrative."""
    return after.has("result") or before.role == after.role == "assistant"


def stable_length(items: Sequence[Item]) -> int:
    """The history without a last prefill, reminder or side question, which won't come again."""
    length = len(items)
    if length > 1 and (_is_prefill(items[-2], items[-1]) or asks_aside(items[-1])):
        length -= 1
    while length > max(1, len(items) - _MAX_REMINDERS) and _is_reminder(items[length - 1]):
        length -= 1
    return length


def _is_prefill(previous: Item, last: Item) -> bool:
    """Text that follows reasoning is the model's own, and the two must stay together."""
    return last.role == "assistant" != previous.role and _is_text(last)


def _is_reminder(item: Item) -> bool:
    if item.role == "assistant" or not _is_text(item):
        return False
    return item.role != "user" or all(map(is_passing, spans_of(item)))


def _is_text(item: Item) -> bool:
    return all(part.kind == "text" for part in item.parts)
