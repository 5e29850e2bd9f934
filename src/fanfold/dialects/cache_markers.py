"""Moves and removes the markers that ask a provider to write its cache."""

from collections.abc import Sequence
from typing import Any

from fanfold.dialects.parts import MARKERS
from fanfold.dialects.values import Json, blocks_of, nested, without

_UNMARKABLE = ("thinking", "redacted_thinking")


def unmarked(value: Any) -> Any:
    """A message, a block, a tool or a list of them, without markers. A call's input is its own."""
    if isinstance(value, list):
        return list(map(unmarked, value))
    if isinstance(value, dict) and "content" in value:
        value = {**value, "content": unmarked(value["content"])}
    return without(value, *MARKERS)


def last_marker(values: Sequence[Any]) -> Any:
    """The last `cache_control` on these messages or blocks, or None."""
    for value in reversed(values):
        content = nested(value, "content")
        inner = last_marker(content) if isinstance(content, list) else None
        if marker := nested(value, "cache_control") or inner:
            return marker
    return None


def marked(messages: Sequence[Json], marker: Any) -> list[Json]:
    """The messages with a marker on the last block that can take one."""
    for at in reversed(range(len(messages))):
        *blocks, last = blocks_of(messages[at].get("content")) or [None]
        if isinstance(last, dict) and last.get("type") not in _UNMARKABLE:
            content = [*blocks, {**last, "cache_control": marker}]
            return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]
    return list(messages)
