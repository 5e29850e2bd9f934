"""Reads from a history how far its latest turn has got."""

from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

from fanfold.agent.unfinished import ending_of
from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item


def is_finished(last: Item) -> bool:
    """Whether a history that ends with this message ends with a whole answer."""
    return last.role == "assistant" and not last.has("call") and not ending_of(last)


def count_replies(items: Iterable[Item]) -> int:
    """Counts the model's replies. In some dialects one is several messages in a row."""
    return sum(role == "assistant" for role, _ in groupby(item.role for item in items))


def since_user_spoke(newest_first: Iterable[Item]) -> Iterator[Item]:
    return takewhile(lambda item: not user_words(item), newest_first)
