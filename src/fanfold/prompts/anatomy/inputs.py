"""Finds the requests to inspect, in files or in the archive."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fanfold.dialects.request import Request
from fanfold.prompts.anatomy.advice import advise
from fanfold.prompts.anatomy.cache import CacheUsage, breaks_between, breaks_in
from fanfold.prompts.anatomy.dissection import dissect
from fanfold.prompts.anatomy.pieces import (
    INSTRUCTIONS,
    RECORD,
    SCHEMA,
    RequestPiece,
    field_pieces,
    message_pieces,
)
from fanfold.prompts.anatomy.report import Anatomy
from fanfold.settings import Settings

if TYPE_CHECKING:
    from fanfold.engine import Context
    from fanfold.transcripts import Transcript

_ROTATED = re.compile(r"(?:llm_request|requests)\.(\d{1,6})\.jsonl")
_LOOK_BACK = 8  # conversations that may be under way at once
_TAIL = 6  # messages


class _RequestSeries(NamedTuple):
    """The requests of one conversation, and what identifies it."""

    requests: list[Request]
    first_words: str
    has_tools: bool


def inspect_stored(context: "Context", id: str, owner: str | None = None) -> Anatomy:
    """Inspects a stored conversation's view, and its cache use as the provider reported it."""
    from fanfold.archive.activity import read_calls

    found = context.conversation(id, owner=owner)
    view = context.preview(found.id, owner=found.owner)
    request = Request.parse(view.encode(), view.dialect, view.model)
    anatomy = dissect(request, context.settings)
    calls = context.read(lambda db: read_calls(db, found.owner, found.id))
    calls = [call for call in calls if call.purpose == "reply"]
    usages = [
        CacheUsage(call.input, call.cache_read, call.model, call.at, call.fold != earlier.fold)
        for earlier, call in zip([*calls[:1], *calls], calls, strict=False)
    ]
    return _with_usage(anatomy, usages)


def inspect_files(paths: Sequence[Path], settings: Settings) -> Anatomy:
    """Inspects the longest conversation in request logs, request bodies or a transcript."""
    from fanfold.transcripts import read_transcripts

    by_file = [read_transcripts(path) for path in _oldest_first(paths)]
    transcripts = [transcript for found in by_file for transcript in found]
    runs = [found.sent for found in transcripts if found.sent]
    if len(paths) > 1 or runs:
        runs = [t.sent or [t.request] for t in transcripts if t.sent or not t.parent]
        conversations = _conversations(runs)
        sent = max(reversed(conversations), key=lambda run: (len(run), len(run[-1].entries)))
        anatomy = dissect(sent[-1], settings)
        anatomy.requests, anatomy.cache_breaks = len(sent), list(breaks_between(sent))
        anatomy.advice = advise(anatomy)
        others = len(conversations) - 1
    else:
        anatomy, others = _of_transcript(transcripts[0], settings), len(transcripts) - 1
    if others:
        anatomy.notes.append(f"This is the main one of {others + 1:,} conversations in the input.")
    for reason, number in sum((t.skipped for t in transcripts[1:]), transcripts[0].skipped).items():
        anatomy.notes.append(f"Passed over {number:,} × {reason}.")
    return anatomy


def _of_transcript(transcript: "Transcript", settings: Settings) -> Anatomy:
    anatomy = dissect(transcript.request, settings)
    anatomy.prefill &= not transcript.calls and not transcript.bare  # a record ends with a reply
    leading = ("system", "developer")  # skills and project rules also come in the user role
    if transcript.calls and not any(section.role in leading for section in anatomy.sections):
        anatomy.unused_roles = [role for role in anatomy.unused_roles if role not in leading]
        anatomy.notes.append("The transcript leaves out the system prompt; a request log has it.")
    if transcript.compactions:
        anatomy.notes.append("Sizes are of the whole history, as if it had never been compacted.")
    usages, last = [], -1
    for index, call in sorted(transcript.calls.items()):
        compacted = any(last < found.index <= index for found in transcript.compactions)
        when, last = transcript.times.get(index), index
        if not call.size_only:
            usages.append(
                CacheUsage(call.usage.prompt, call.usage.cache_read, call.model, when, compacted)
            )
    return _with_usage(anatomy, usages)


def _with_usage(anatomy: Anatomy, usages: list[CacheUsage]) -> Anatomy:
    anatomy.requests, anatomy.cache_breaks = max(1, len(usages)), list(breaks_in(usages))
    if len(usages) > 1 and not any(usage.cached for usage in usages):
        anatomy.notes.append("The provider reported no cache reads at all.")
    anatomy.advice = advise(anatomy)
    return anatomy


def _oldest_first(paths: Sequence[Path]) -> list[Path]:
    """Sorts rotated logs, whose numbers count backwards. Other files keep their order."""
    ages = {path: int(match[1]) for path in paths if (match := _ROTATED.fullmatch(path.name))}
    return sorted(paths, key=lambda path: -ages.get(path, -1))


def _conversations(runs: list[list[Request]]) -> list[list[Request]]:
    """Joins runs of requests that differ in their first message only because it was rewritten."""
    conversations: list[_RequestSeries] = []
    for run in runs:
        opening, has_tools = _opening(run[0]), _has_tools(run[0])
        # Side calls, as for a title, quote the conversation but come without its tools.
        recent = [c for c in conversations[: -_LOOK_BACK - 1 : -1] if c.has_tools == has_tools]
        if opening and opening[-1].kind == RECORD:
            quoted = (c for c in recent if c.first_words[:200] in opening[-1].text)
            earlier = next(quoted, recent[0] if recent else None)
        else:
            earlier = next((c for c in recent if _continues(c.requests[-1], run[0])), None)
        if earlier:
            earlier.requests.extend(run)
        else:
            words = opening[-1].text if opening else ""
            conversations.append(_RequestSeries(list(run), words, has_tools))
    return [conversation.requests for conversation in conversations]


def _continues(earlier: Request, later: Request) -> bool:
    """Whether `later` continues `earlier`: it opens much the same, or repeats a recent reply."""
    was, now = ({w for p in _opening(r) for w in p.text.split()} for r in (earlier, later))
    if len(later.entries) >= len(earlier.entries) and len(was & now) > len(was | now) / 2:
        return True
    tail = message_pieces(earlier, max(0, len(earlier.entries) - _TAIL))
    replies = {piece[1:] for piece in tail if piece.role == "assistant" and len(piece.text) > 20}
    return any(piece[1:] in replies for piece in message_pieces(later))


def _has_tools(request: Request) -> bool:
    return any(piece.kind == SCHEMA for piece in field_pieces(request))


def _opening(request: Request) -> list[RequestPiece]:
    """The first message after the instructions."""
    spoken = (p for p in message_pieces(request) if p.kind not in (INSTRUCTIONS, SCHEMA))
    return next((list(pieces) for _, pieces in groupby(spoken, lambda piece: piece.place)), [])
