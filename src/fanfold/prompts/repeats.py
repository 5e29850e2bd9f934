"""Finds repeated text in linear time."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

SHORTEST = 200  # characters; less may well be said twice on purpose

WORDS = re.compile(r"\S+")
# A fenced block is one unit, since half of one means nothing.
LINES = re.compile(r"^```[^\n]*+(?:\n(?!```)[^\n]*+)*+(?:\n```)?|^[^\S\n]*+\S[^\n]*+", re.MULTILINE)


class Span(NamedTuple):
    """A range of characters in one of several texts."""

    text: int  # its index among the texts
    start: int
    end: int


class Repeat(NamedTuple):
    """Where a run first appears, and where it appears again."""

    first: Span
    again: Span


def find_repeats(
    texts: Sequence[str], unit: re.Pattern[str] = LINES, shortest: int = SHORTEST
) -> Iterator[Repeat]:
    """Finds runs of lines or words that repeat an earlier run. None spans two texts."""
    spans, keys = [], []
    for number, text in enumerate(texts):
        for match in unit.finditer(text):
            spans.append(Span(number, *match.span()))
            keys.append(match[0].rstrip())
    seed = 6 if unit is WORDS else 1

    def continues(old: int, new: int, step: int) -> bool:
        return (
            keys[old + step] == keys[new + step]
            and spans[old + step].text == spans[old].text
            and spans[new + step].text == spans[new].text
        )

    seen: dict[int, int] = {}
    at = done = 0
    while at < len(keys):
        old = seen.setdefault(hash(tuple(keys[at : at + seed])), at)
        if old < at and keys[old] == keys[at]:
            ahead = back = 0
            while at + ahead + 1 < len(keys) and old + ahead + 1 < at:
                if not continues(old + ahead, at + ahead, 1):
                    break
                ahead += 1
            while old - back > 0 and at - back > max(done, old + ahead + 1):
                if not continues(old - back, at - back, -1):
                    break
                back += 1
            again = spans[at - back]._replace(end=spans[at + ahead].end)
            if again.end - again.start >= shortest:
                yield Repeat(spans[old - back]._replace(end=spans[old + ahead].end), again)
                at = (done := at + ahead + 1) - 1
        at += 1
