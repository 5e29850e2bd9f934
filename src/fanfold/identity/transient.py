"""A request may end in messages that its client won't send again."""

from collections.abc import Sequence

from fanfold.folding.analysis.speakers import is_passing, spans_of
from fanfold.identity.side_calls import asks_aside
from fanfold.items import Item

_MOST = 3


def stable_length(items: Sequence[Item]) -> int:
    """The history without a last prefill, reminder or side question, which won't come again."""
    length = len(items)
    if length > 1 and (_is_prefill(items[-2], items[-1]) or asks_aside(items[-1])):
        length -= 1
    while length > max(1, len(items) - _MOST) and _is_reminder(items[length - 1]):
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
