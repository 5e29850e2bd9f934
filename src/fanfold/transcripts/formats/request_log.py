"""Logs of whole request bodies: fanfold's own, and goose's `llm_request.*.jsonl`."""

import itertools
from typing import Any

import msgspec
from msgspec import Raw

from fanfold.dialects.request import Request
from fanfold.identity.history import History
from fanfold.transcripts.formats.parts import with_content
from fanfold.transcripts.formats.plain import has_history, is_conversation
from fanfold.transcripts.records import UNKNOWN, Record, Records
from fanfold.transcripts.transcript import Parent, Transcript

CLIENT = "log"

_WRAPPERS = ("input", "request", "body")
_REPLY_FIELDS = ("data", "usage", "error")


def recognises(record: Any) -> bool:
    return _wrapper(record) is not None


def read(records: Records) -> list[Transcript]:
    """Group requests into conversations by their first message. The last is the history."""
    conversations: dict[bytes, list[tuple[Request, int, list[bytes]]]] = {}
    history = History.empty("")
    dialect = None
    for record in records:
        if (body := _body(record)) is None:
            is_reply = isinstance(record.value, dict) and record.value.keys() & _REPLY_FIELDS
            records.skipped[UNKNOWN] += not is_reply
            continue
        with records.reading():
            request = with_content(Request.parse(body))
            lead = next(at for at in itertools.count() if request.read(at)[0].role != "system")
            same = history.same_entries(request.entries[lead:])
            history = history.reread(request, lead, same)
            dialect = request.known_dialect = request.known_dialect or (dialect if same else None)
            conversations.setdefault(history.links[0], []).append((request, lead, history.links))
    return [found for sent in conversations.values() for found in _branches(sent)]


def _branches(sent: list[tuple[Request, int, list[bytes]]]) -> list[Transcript]:
    """Return the last request, and each earlier one that no later one continues."""
    found: list[Transcript] = []
    seen: set[bytes] = set()
    for request, lead, links in reversed(sent):
        if links[-1] not in seen:
            shared = lead + len(seen.intersection(links))
            parent = Parent("", "branch", shared) if found else None
            ids = {lead + at: link.hex() for at, link in enumerate(links)}
            found.append(Transcript(request, client=CLIENT, parent=parent, ids=ids))
            seen.update(links)
    found[0].sent = [request for request, _, _ in sent]
    return found


def _wrapper(record: Any) -> str | None:
    fields = record if isinstance(record, dict) else {}
    return next((name for name in _WRAPPERS if has_history(fields.get(name))), None)


def _body(record: Record) -> bytes | None:
    if name := _wrapper(record.value):
        return bytes(msgspec.json.decode(record.raw, type=dict[str, Raw])[name])
    return record.raw if is_conversation(record.value) else None
