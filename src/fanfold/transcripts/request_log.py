"""Logs of whole request bodies: fanfold's own, and goose's `llm_request.*.jsonl`."""

from typing import Any

import msgspec
from msgspec import Raw

from fanfold.dialects.request import Request
from fanfold.errors import InputError
from fanfold.transcripts.plain import has_history
from fanfold.transcripts.records import DAMAGED, UNKNOWN, Record, Records
from fanfold.transcripts.transcript import Transcript

_WRAPPERS = ("input", "request", "body")
_REPLY_FIELDS = ("data", "usage", "error")


def recognises(record: Any) -> bool:
    return _wrapper(record) is not None


def read(records: Records) -> list[Transcript]:
    """Requests that open alike are one conversation, and the last of them is its history."""
    conversations: dict[str, list[Request]] = {}
    for record in records:
        if (body := _body(record)) is None:
            is_reply = isinstance(record.value, dict) and record.value.keys() & _REPLY_FIELDS
            records.skipped[UNKNOWN] += not is_reply
            continue
        try:
            request = Request.parse(body)
            conversations.setdefault(_opening(request), []).append(request)
        except InputError:
            records.skipped[DAMAGED] += 1
    transcripts = [Transcript(sent[-1], client="log", sent=sent) for sent in conversations.values()]
    for transcript in transcripts:
        transcript.items()
    return transcripts


def _wrapper(record: Any) -> str | None:
    fields = record if isinstance(record, dict) else {}
    return next((name for name in _WRAPPERS if has_history(fields.get(name))), None)


def _body(record: Record) -> bytes | None:
    if name := _wrapper(record.value):
        return bytes(msgspec.json.decode(record.raw, type=dict[str, Raw])[name])
    return record.raw if has_history(record.value) else None


def _opening(request: Request) -> str:
    items = (request.read(index)[0] for index in range(len(request.entries)))
    return next((item.plain() for item in items if item.role != "system"), "")
