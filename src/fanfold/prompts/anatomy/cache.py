"""Finds where a request stopped extending the one before, and so lost the prompt cache."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fanfold.dialects import PROMPT_FIELDS
from fanfold.dialects.request import Request
from fanfold.models.tokens import count_text
from fanfold.prompts.anatomy.pieces import (
    RECORD,
    SCHEMA,
    RequestPiece,
    TokenCounts,
    excerpt,
    field_pieces,
    message_pieces,
    pieces_of,
    shared_start,
)
from fanfold.prompts.anatomy.report import CacheBreak

CLOCK = re.compile(r"\b\d{1,2}:\d\d\b|\d{4}-\d\d-\d\dT\d")
_LIFETIME = 300  # seconds, of the shortest-lived caches
_CACHEABLE = 2_048
_LEAD_IN = 30  # characters shown before a change


class CacheUsage(NamedTuple):
    """The prompt and cache tokens that a provider reported for one call."""

    tokens: int
    cached: int
    model: str
    at: float | None
    compacted: bool  # since the call before


def breaks_between(requests: Sequence[Request]) -> Iterator[CacheBreak]:
    """Finds cache breaks by comparing requests. Cache markers and JSON layout don't count."""
    sizes = TokenCounts()
    for number, (earlier, later) in enumerate(pairwise(requests), 2):
        if earlier.model != later.model:
            lost = sum(map(sizes.of, pieces_of(earlier)))
            cause = "the model changed"
            yield CacheBreak(number, "model", cause, 0, lost, earlier.model, later.model)
        elif not _extends(earlier, later):
            yield _locate(number, pieces_of(earlier), pieces_of(later), sizes)


def breaks_in(calls: Sequence[CacheUsage]) -> Iterator[CacheBreak]:
    """Finds cache breaks in reported usage, for when the requests weren't kept."""
    caches = any(call.cached for call in calls)
    for number, (earlier, later) in enumerate(pairwise(calls), 2):
        reusable = min(earlier.tokens, later.tokens)
        missed = caches and reusable > _CACHEABLE and later.cached < reusable / 2
        if later.compacted or missed:
            cause, expected = _reported_cause(earlier, later)
            lost = max(0, earlier.tokens - later.cached)
            yield CacheBreak(number, "usage", cause, later.cached, lost, expected=expected)


def _reported_cause(earlier: CacheUsage, later: CacheUsage) -> tuple[str, bool]:
    if later.compacted:
        return "the history was compacted", True
    if earlier.model != later.model:
        return "the model changed", False
    if earlier.at and later.at and later.at - earlier.at > _LIFETIME:
        return (
            f"the cache probably expired in a pause of {(later.at - earlier.at) / 60:,.0f} min",
            True,
        )
    return "the provider read little from its cache", False


def _extends(earlier: Request, later: Request) -> bool:
    """Whether the later request keeps the earlier as its prefix. Equal bytes are not parsed."""
    pairs = enumerate(zip(earlier.entries, later.entries, strict=False))
    same = next((at for at, (old, new) in pairs if old != new), None)
    fields = ("tools", "functions", *PROMPT_FIELDS)
    if any(earlier.fields.raw.get(field) != later.fields.raw.get(field) for field in fields):
        same = 0
    if same is None:
        return True
    old, new = (
        [*(() if same else field_pieces(request)), *message_pieces(request, same)]
        for request in (earlier, later)
    )
    return _first_change(old, new) is None


def _first_change(old: list[RequestPiece], new: list[RequestPiece]) -> int | None:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (was, now) in pairs if was[1:] != now[1:]), None)


def _locate(
    number: int, old: list[RequestPiece], new: list[RequestPiece], sizes: TokenCounts
) -> CacheBreak:
    at = _first_change(old, new) or 0
    was, now = old[at], new[at]
    common = shared_start(was.text, now.text)
    kept = sum(map(sizes.of, old[:at])) + count_text(was.text[:common])
    lost = max(0, sum(map(sizes.of, old)) - kept)
    start = max(0, common - _LEAD_IN)
    before, after = excerpt(was.text, start, 90), excerpt(now.text, start, 90)
    if now.kind == RECORD:
        cause = "the history was compacted"
    elif SCHEMA in (was.kind, now.kind):
        cause = "the tools changed" if _tools(old) != _tools(new) else "the tools were reordered"
    elif all(CLOCK.search(piece.text[start : common + 12]) for piece in (was, now)):
        cause = "a clock time changed"
    else:
        cause = (
            f"{was.kind} changed" if was.kind == now.kind else f"{was.kind} gave way to {now.kind}"
        )
    return CacheBreak(number, was.place, cause, kept, lost, before, after, now.kind == RECORD)


def _tools(pieces: list[RequestPiece]) -> set[str]:
    return {piece.text for piece in pieces if piece.kind == SCHEMA}
