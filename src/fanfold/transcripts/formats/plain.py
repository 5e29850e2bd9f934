"""A request body, a list of messages, or JSON Lines with a message on each."""

from typing import Any

from msgspec import Raw

from fanfold.dialects import HISTORY_FIELDS
from fanfold.dialects.request import Request
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.items import Item
from fanfold.transcripts.formats.parts import with_content
from fanfold.transcripts.records import NO_TEXT, UNKNOWN, Records
from fanfold.transcripts.transcript import ClientCompaction, RecordedCall, Transcript

_ANNOTATIONS = ("id", "source", "license", "usage", "meta", "questions")


def recognises(record: Any) -> bool:
    return _is_message(record) or has_history(record)


def is_conversation(record: Any) -> bool:
    """Whether it is a request body or a list of messages."""
    return has_history(record) or (isinstance(record, list) and any(map(_is_message, record)))


def has_history(record: Any) -> bool:
    if not isinstance(record, dict) or "call_id" in record:
        return False
    listed = any(isinstance(record.get(field), list) for field in HISTORY_FIELDS)
    return listed or isinstance(record.get("input"), str)


def read(records: Records) -> list[Transcript]:
    whole = records.document
    if not whole or not is_conversation(whole.value):
        return [_from_lines(records)]
    transcript = Transcript(
        with_content(Request.parse(whole.raw)), bare=isinstance(whole.value, list)
    )
    _count_textless(records, transcript.items())  # reading also settles the dialect
    if isinstance(whole.value, dict) and isinstance(whole.value.get("usage"), list):
        with records.reading():
            _annotate(transcript, whole.value)
    return [transcript]


def _from_lines(records: Records) -> Transcript:
    lines = [Raw(raw) if _is_message(value) else None for value, raw in records]
    messages = with_content(Request(None, {}, list(filter(None, lines)), ""))
    entries: list[Raw] = []
    request = Request(None, {}, entries, "")
    for entry in messages.entries:
        entries.append(entry)
        if not _can_read_last(request):
            entries.pop()
    unknown = sum(line is None for line in lines) + len(messages.entries) - len(entries)
    records.skipped[UNKNOWN] += unknown
    transcript = Transcript(request, bare=True)
    _count_textless(records, transcript.items())
    return transcript


def _count_textless(records: Records, items: list[Item]) -> None:
    """Count the messages whose text, if they have any, is in a field that no dialect reads."""
    empty = (item.raw for item in items if not item.parts)
    records.skipped[NO_TEXT] += sum(b'"content"' not in raw for raw in empty)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        "role" in value or "call_id" in value or value.get("type") == "reasoning"
    )


def _can_read_last(request: Request) -> bool:
    try:
        request.read(len(request.entries) - 1)
    except InputError:
        return False
    return True


def _annotate(transcript: Transcript, document: dict[str, Any]) -> None:
    """Read the usage and compactions that are listed beside the messages, by index."""
    meta = document.get("meta") or {}
    for reading in (*document["usage"], *meta.get("usage_after_compaction", ())):
        usage = Usage(input=int(reading["input_tokens"]))
        transcript.calls[int(reading["index"])] = RecordedCall(usage, size_only=True)
    transcript.compactions = [
        ClientCompaction(int(entry["index"]), str(entry.get("summary") or ""))
        for entry in meta.get("native_compactions", ())
        if entry.get("kind") != "microcompact"  # clearing old results calls no model
    ]
    transcript.id = str(document.get("id") or "")
    fields = transcript.request.fields.raw
    for name in (*_ANNOTATIONS, *(name for name, value in document.items() if value is None)):
        fields.pop(name, None)
