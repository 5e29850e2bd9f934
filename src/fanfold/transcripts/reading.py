"""Recognises a file by its content and hands it to the reader for its format."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import msgspec

from fanfold.errors import InputError
from fanfold.transcripts import refusals
from fanfold.transcripts.formats import (
    claude_code,
    cline,
    codex,
    gemini_cli,
    goose,
    opencode,
    pi,
    plain,
    request_log,
    rousseau,
)
from fanfold.transcripts.records import (
    SQLITE,
    Database,
    Records,
    RecordSource,
    is_database,
    path_text,
    read_bytes,
)
from fanfold.transcripts.refusals import NoConversationError
from fanfold.transcripts.transcript import Transcript


class Format(Protocol):
    def recognises(self, record: Any) -> bool: ...

    def read(self, records: Records) -> list[Transcript]: ...


_FORMATS: tuple[Format, ...] = (
    claude_code,
    codex,
    pi,
    opencode,
    gemini_cli,
    cline,
    request_log,
    plain,
)


def read_transcripts(path: str | os.PathLike[str]) -> list[Transcript]:
    """Read the conversations in a file, the main one first. There is at least one."""
    path = Path(path)
    with naming_errors(path):
        source, found = _read(path)
        transcripts = [transcript for transcript in found if _has_content(transcript)]
        if not transcripts:
            raise _why_nothing(source, found)
    transcripts[0].skipped += source.skipped
    _fill_defaults(transcripts, Path(path_text(path).removesuffix(".gz")).stem)
    return transcripts


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Turn a failure in the work on a file into one line that names the file."""
    name = path_text(path)
    try:
        yield
    except MemoryError:
        raise InputError(f"{name}: it is too large for the memory that is free") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
    except sqlite3.Error as error:
        raise InputError(f"{name}: the database can't be read: {error}") from error
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error


def _read(path: Path) -> tuple[RecordSource, list[Transcript]]:
    data = None if is_database(path) else read_bytes(path)
    if data is not None and not data.startswith(SQLITE):
        refusals.refuse_other_bytes(data)
        refusals.refuse_past_memory(len(data))
        records = Records(data, path)
        return records, _format_of(records).read(records)
    database = Database.at(path) if data is None else Database.of(data)
    with closing(database.connection):
        for client in (goose, opencode, rousseau):
            if client.recognises_database(database):
                return database, client.read_database(database)
        raise refusals.unknown_database(database)


def _format_of(records: Records) -> Format:
    whole = records.document.value if records.document else None
    if goose.recognises(whole):
        return goose
    if isinstance(whole, list) and records.path.name.startswith(cline.TASK_FILE):
        return cline
    for value, _ in records:
        refusals.refuse_companion(value)
        found = next((form for form in _FORMATS if form.recognises(value)), None)
        if found in (plain, None) and value is not whole and plain.is_conversation(value):
            return request_log  # one of several
        if found:
            return found
    raise refusals.unknown_records(records)


def _has_content(transcript: Transcript) -> bool:
    request = transcript.request
    parts = (part for at in range(len(request.entries)) for part in request.read(at)[0].parts)
    return any(part.text or part.kind != "text" for part in parts)


def _why_nothing(source: RecordSource, found: list[Transcript]) -> InputError:
    if entries := [entry for transcript in found for entry in transcript.request.entries[:1]]:
        fields = refusals.names(list(msgspec.json.decode(entries[0])))
        return InputError(f'no message has text under "content" or "parts": the first has {fields}')
    if skipped := +source.skipped:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in skipped.most_common())
        return InputError(f"none of its messages can be read (records skipped: {causes})")
    return NoConversationError("not a conversation: it has no messages")


def _fill_defaults(transcripts: list[Transcript], name: str) -> None:
    """Fill in what only some formats record."""
    trunk = ""
    for number, transcript in enumerate(transcripts, 1):
        transcript.id = transcript.id or (f"{name}#{number}" if number > 1 else name)
        if not transcript.parent:
            trunk = transcript.id
        elif not transcript.parent.id:
            transcript.parent = transcript.parent._replace(id=trunk)
        models = (call.model for call in reversed(transcript.calls.values()))
        transcript.request.model = transcript.request.model or next(filter(None, models), "")
