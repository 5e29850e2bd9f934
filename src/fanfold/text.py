"""Puts other people's text into a fold so that it stays a quotation."""

import re
from collections.abc import Sequence

from fanfold.models.tokens import count_text

GAP = "[…]"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"20[2-4]\d"  # an older date may be someone's birthday
DATE = (
    rf"\b{_YEAR}[-/.]\d\d?[-/.]\d\d?T?|\b\d\d?[-/.]\d\d?[-/.]{_YEAR}\b"
    rf"|\b(?:{_MONTH} {{1,2}}{_DAY}|{_DAY} {_MONTH}),? {_YEAR}\b"
)
_BACKTICKS = re.compile(r"```+")
_MAX_CHARACTERS_PER_TOKEN = 16


def fenced(text: str) -> str:
    """The text inside a fence longer than any run of backticks in it."""
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=2) + 1)
    return f"{fence}\n{text}\n{fence}"


def one_line(text: str, characters: int) -> str:
    """The start of a text, with no line break in it."""
    line = " ".join(text[: characters * 4].split())
    whole = len(line) <= characters and len(text) <= characters * 4
    return line if whole else f"{line[:characters]}…"


def size(text: str, limit: int) -> int:
    """The tokens of a text on a line of its own; a text far over the limit isn't counted."""
    if len(text) > _MAX_CHARACTERS_PER_TOKEN * max(limit, 1):
        return max(limit, 0) + 1
    return count_text(text) + 1


def shortened(text: str, tokens: int, head: float = 0.6) -> str:
    """The text if it fits, else its start and end around a marked gap, else nothing."""
    if size(text, tokens) <= tokens:
        return text
    characters = min(len(text), tokens * 4)
    while characters >= 60:
        front = int(characters * head)
        start, end = text[:front], text[len(text) - (characters - front) :]
        # Break at a line's or a word's end where one is near.
        for space in "\n ":
            if start.rfind(space) > 0.6 * len(start):
                start = start[: start.rfind(space)]
                break
        for space in "\n ":
            if 0 <= end.find(space) < 0.4 * len(end):
                end = end[end.find(space) + 1 :]
                break
        short = f"{start}\n{GAP}\n{end}".strip("\n")
        if (found := count_text(short) + 1) <= tokens:
            return short
        characters = int(characters * 0.95 * tokens / found)
    return ""


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The cap at which the sizes add up to `total`, so that the small ones stay whole."""
    for left, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * left > total:
            return total // left
        total -= size
    return max(sizes, default=0)
