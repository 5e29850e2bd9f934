"""Recognises a file by its content and hands it to the reader for its format."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from fanfold.errors import InputError
from fanfold.transcripts.formats import claude_code, codex, goose, pi, plain, request_log, rousseau
from fanfold.transcripts.records import (
    SQLITE,
    Database,
    Records,
    RecordSource,
    is_database,
    path_text,
    read_bytes,
)
from fanfold.transcripts.transcript import Transcript


class NoConversationError(InputError):
    """The file can be read, but holds something else."""


class Format(Protocol):
    def recognises(self, record: Any) -> bool: ...

    def read(self, records: Records) -> list[Transcript]: ...


_FORMATS: tuple[Format, ...] = (claude_code, codex, pi, request_log, plain)


def read_transcripts(path: str | os.PathLike[str]) -> list[Transcript]:
    """Read the conversations in a file, the main one first. There is at least one."""
    path = Path(path)
    name = path_text(path)
    try:
        source, found = _read(path)
        transcripts = [transcript for transcript in found if transcript.request.entries]
        if not transcripts:
            raise NoConversationError("not a conversation: it has no messages")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
    except sqlite3.Error as error:
        raise InputError(f"{name}: the database can't be read: {error}") from error
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error
    transcripts[0].skipped += source.skipped
    _fill_defaults(transcripts, Path(name.removesuffix(".gz")).stem)
    return transcripts


def _read(path: Path) -> tuple[RecordSource, list[Transcript]]:
    data = None if is_database(path) else read_bytes(path)
    if data is not None and not data.startswith(SQLITE):
        records = Records(data)
        return records, _format_of(records).read(records)
    database = Database.at(path) if data is None else Database.of(data)
    with closing(database.connection):
        for client in (goose, rousseau):
            if client.recognises_database(database):
                return database, client.read_database(database)
    raise NoConversationError("not a conversation: the database is neither goose's nor rousseau's")


def _format_of(records: Records) -> Format:
    if records.document and goose.recognises(records.document.value):
        return goose
    any_json = False
    for value, _ in records:
        any_json = any_json or isinstance(value, dict | list)
        if not records.document and plain.has_history(value):
            return request_log
        if found := next((form for form in _FORMATS if form.recognises(value)), None):
            return found
    if not any_json:
        raise InputError("not a conversation: it isn't JSON in UTF-8")
    raise NoConversationError("not a conversation: it has no messages")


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
