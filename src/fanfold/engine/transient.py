"""A request may end in messages that its client won't send again."""

from collections.abc import Sequence

from fanfold.folding.words import speeches
from fanfold.items import Item

_MOST = 3


def lasting_length(items: Sequence[Item]) -> int:
    """The history without a prefill or a reminder at its end, which the next one may replace."""
    length = len(items)
    while length > max(1, len(items) - _MOST) and _transient(items[length - 1]):
        length -= 1
    return length


def _transient(item: Item) -> bool:
    if any(part.kind != "text" for part in item.parts):
        return False
    return item.role != "user" or all(speech.voice == "notice" for speech in speeches(item))
