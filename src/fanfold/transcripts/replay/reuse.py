"""What each recorded action took from earlier messages, and whether a view still had it.

It shares no code with the ledger, so that it can't share the ledger's blind spots.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from fanfold.items import Item

_SHORTEST_LINE = 24
_WORD = re.compile(r"\w{6,}", re.ASCII)
_CODE_LIKE = re.compile(r"[0-9]|[a-z][A-Z]|[^_]_+[^_]")
_FILE_NAME = re.compile(r"/([\w-]{2,60}+\.[a-z]{1,4})\b", re.ASCII)
_LONGEST_NAME = 80  # anything longer is data
_PATCH_HEADER = "*** "  # it holds only a path, whose name counts by itself
_DIGITS, _AFTER_A_LINE_NUMBER, _DIFF_SIGNS = "0123456789", tuple("→\t:|-"), ("+", "-")


def action(reply: Sequence[Item]) -> str:
    """A reply's tool arguments or, if it calls no tool, its fenced code."""
    parts = [part for item in reply for part in item.parts]
    if calls := [part.plain() for part in parts if part.kind == "call"]:
        return "\n".join(calls)
    said = "\n".join(part.text for part in parts if part.kind == "text")
    return "\n".join(fenced.partition("\n")[2] for fenced in said.split("```")[1::2])


def pieces(text: str) -> set[str]:
    """The names and whole lines in a text that nobody could guess."""
    words = set(_WORD.findall(text))
    found = {word for word in words if len(word) < _LONGEST_NAME and _CODE_LIKE.search(word)}
    found.update(_FILE_NAME.findall(text))
    lines = (_bare(line) for line in text.split("\n") if len(line) >= _SHORTEST_LINE)
    long = (line for line in lines if len(line) >= _SHORTEST_LINE and " " in line)
    return found.union(line for line in long if not line.startswith(_PATCH_HEADER))


def reused(items: Sequence[Item], replies: Sequence[range]) -> dict[int, dict[str, int]]:
    """By the start of each reply: the pieces that it reused, and where each had last stood."""
    wanted = {reply.start: pieces(action(items[reply.start : reply.stop])) for reply in replies}
    ever = set().union(*wanted.values())
    last_seen: dict[str, int] = {}
    found = {}
    for index, item in enumerate(items):
        if index in wanted:
            found[index] = {p: last_seen[p] for p in wanted[index] if p in last_seen}
        # Part by part, so that a tool's name doesn't run into the first line of its arguments.
        text = "\n".join(part.plain() for part in item.parts if part.kind != "thinking")
        last_seen |= dict.fromkeys(pieces(text) & ever, index)
    return found


class ReuseCheck:
    """Finds the short steps. It is lazy, since most conversations are never folded."""

    def __init__(self, items: Sequence[Item], replies: Sequence[range]) -> None:
        self._items = items
        self._replies = replies

    def is_short(self, reply: int, folded_view: str, folded_at: int) -> bool:
        """Whether a reply needed what neither a new fold's view nor the later messages held."""
        old = [piece for piece, at in self._reused[reply].items() if at < folded_at]
        later = self._texts[folded_at:reply]
        return any(p not in folded_view and not any(p in text for text in later) for p in old)

    @cached_property
    def _reused(self) -> dict[int, dict[str, int]]:
        return reused(self._items, self._replies)

    @cached_property
    def _texts(self) -> list[str]:
        return [item.plain() for item in self._items]


def _bare(line: str) -> str:
    """Strip the line number or the diff sign that a tool put before it."""
    line = line.lstrip()
    if (rest := line.lstrip(_DIGITS)) != line and rest.startswith(_AFTER_A_LINE_NUMBER):
        line = rest[1:]
    return (line[1:] if line.startswith(_DIFF_SIGNS) else line).strip()
