"""Recognises a file by its content and hands it to the reader for its format."""

import os
from pathlib import Path
from typing import Any, Protocol

from fanfold.errors import InputError
from fanfold.transcripts import plain, request_log
from fanfold.transcripts.records import Records
from fanfold.transcripts.transcript import Transcript


class Format(Protocol):
    def recognises(self, record: Any) -> bool: ...

    def read(self, records: Records) -> list[Transcript]: ...


_FORMATS: tuple[Format, ...] = (request_log, plain)


def read_transcripts(path: str | os.PathLike[str]) -> list[Transcript]:
    """The conversations in a file, the main one first. There is at least one."""
    path = Path(path)
    try:
        transcripts = _read(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    for number, transcript in enumerate(transcripts):
        name = Path(path.name.removesuffix(".gz")).stem
        transcript.id = transcript.id or (f"{name}#{number + 1}" if number else name)
    return transcripts


def _read(path: Path) -> list[Transcript]:
    with path.open("rb") as stream:
        records = Records(stream)
    transcripts = [found for found in _format_of(records).read(records) if found.request.entries]
    if not transcripts:
        raise InputError("not a conversation: it has no messages")
    transcripts[0].skipped += records.skipped
    return transcripts


def _format_of(records: Records) -> Format:
    any_json = False
    for value, _ in records:
        any_json = True
        if not records.document and plain.has_history(value):
            return request_log
        if found := next((form for form in _FORMATS if form.recognises(value)), None):
            return found
    cause = 'it has no "messages" or "input"' if any_json else "it isn't JSON in UTF-8"
    raise InputError(f"not a conversation: {cause}")
