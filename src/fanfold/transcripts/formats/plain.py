"""A request body, a list of messages, or JSON Lines with a message on each."""

from typing import Any

from msgspec import Raw

from fanfold.dialects import HISTORY_FIELDS
from fanfold.dialects.request import Request
from fanfold.errors import InputError
from fanfold.events import Usage
from fanfold.transcripts.records import UNKNOWN, Records
from fanfold.transcripts.transcript import ClientCompaction, RecordedCall, Transcript

_ANNOTATIONS = ("id", "source", "license", "usage", "meta", "questions")


def recognises(record: Any) -> bool:
    if isinstance(record, dict):
        return "role" in record or "call_id" in record or has_history(record)
    return isinstance(record, list) and (not record or any(map(_is_message, record)))


def has_history(record: Any) -> bool:
    if not isinstance(record, dict) or "call_id" in record:
        return False
    listed = any(isinstance(record.get(field), list) for field in HISTORY_FIELDS)
    return listed or isinstance(record.get("input"), str)


def read(records: Records) -> list[Transcript]:
    whole = records.document
    if not whole or not (isinstance(whole.value, list) or has_history(whole.value)):
        return [_from_lines(records)]
    transcript = Transcript(Request.parse(whole.raw), bare=isinstance(whole.value, list))
    transcript.items()  # settles the dialect, and refuses what isn't a message
    if isinstance(whole.value, dict) and isinstance(whole.value.get("usage"), list):
        with records.reading():
            _annotate(transcript, whole.value)
    return [transcript]


def _from_lines(records: Records) -> Transcript:
    entries: list[Raw] = []
    request = Request(None, {}, entries, "")
    for value, raw in records:
        entries.append(Raw(raw))
        if not (_is_message(value) and _can_read_last(request)):
            entries.pop()
            records.skipped[UNKNOWN] += 1
    return Transcript(request, bare=True)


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
