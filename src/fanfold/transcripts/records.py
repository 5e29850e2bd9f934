"""Reads a file as JSON records, or as the rows of a database. Nothing here writes."""

import codecs
import io
import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fanfold.dialects.bodies import MOST_BYTES, TooLargeError, decode_body
from fanfold.dialects.request import to_json
from fanfold.errors import InputError, why_unreadable

NOT_JSON, UNKNOWN, DAMAGED, NO_TEXT = "not JSON", "unknown", "damaged", "without text"
SQLITE = b"SQLite format 3\0"
SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_FIRST_LINE = re.compile(rb"\s*+([^\n]*+)\s*+")
_BANNER = re.compile(rb"\AExporting session: \w+")  # opencode prints it before an export
_CHUNK = 1 << 24
_LAST_SECOND = 1e11  # larger times are in milliseconds


class Record(NamedTuple):
    value: Any
    raw: bytes


class RecordSource:
    """Counts the records that a reader skips, by cause."""

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wrap the reading of one record, and skip it if it lacks its format's shape."""
        try:
            yield
        except SHAPE_ERRORS:
            self.skipped[DAMAGED] += 1


class Records(RecordSource):
    """One JSON value, an array of them, or one after another as in JSON Lines."""

    def __init__(self, data: bytes, path: Path) -> None:
        super().__init__()
        self.path = path
        self._data = _BANNER.sub(b"", data.removeprefix(codecs.BOM_UTF8), 1)
        self.document = _document(self._data)

    @property
    def opening(self) -> str:
        """The file's first few characters, for an error message."""
        return self._data[:12].decode(errors="replace")

    def beside(self, name: str) -> Any:
        """Read another JSON file of the same folder, or return None. A damaged one is counted."""
        path = self.path.parent / name
        if name == self.path.name or not os.path.isfile(path):
            return None
        try:
            return decode(read_bytes(path).removeprefix(codecs.BOM_UTF8)).value
        except (InputError, OSError, *SHAPE_ERRORS):
            self.skipped[f"unreadable {name}"] += 1
            return None

    def __iter__(self) -> Iterator[Record]:
        self.skipped.clear()
        if self.document and isinstance(self.document.value, list):
            raws = msgspec.json.decode(self.document.raw, type=list[msgspec.Raw])
            yield from map(Record, self.document.value, map(bytes, raws))
            return
        if self.document:
            yield self.document
            return
        for line in filter(None, map(bytes.strip, io.BytesIO(self._data))):
            try:
                record = decode(line)
            except (ValueError, RecursionError):
                self.skipped[NOT_JSON] += 1
            else:
                yield record


class Database(RecordSource):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self.connection = connection
        connection.row_factory = sqlite3.Row

    @classmethod
    def at(cls, path: Path) -> "Database":
        # Even a reader would leave side files beside a WAL database that nobody has open.
        path = path.resolve()
        in_use = any(Path(f"{path}-{side}").exists() for side in ("wal", "journal"))
        uri = f"{path.as_uri()}?mode=ro{'' if in_use else '&immutable=1'}"
        connection = sqlite3.connect(uri, uri=True)
        connection.execute("BEGIN")  # one snapshot, whatever the client writes meanwhile
        return cls(connection)

    @classmethod
    def of(cls, data: bytes) -> "Database":
        connection = sqlite3.connect(":memory:")
        connection.deserialize(data[:18] + b"\1\1" + data[20:])  # memory has no WAL mode
        return cls(connection)

    def columns(self, table: str) -> set[str]:
        return {row["name"] for row in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def rows(self, query: str, *values: object) -> Iterator[dict[str, Any]]:
        return map(dict, self.connection.execute(query, values))


def is_database(path: Path) -> bool:
    """Whether it is an SQLite file. A pipe is not checked, since it can be read only once."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        return stream.read(len(SQLITE)) == SQLITE


def path_text(path: Path) -> str:
    """Return the path as valid text, which a file's name need not be."""
    return os.fsencode(path).decode(errors="replace")


def read_bytes(path: Path) -> bytes:
    """Read and decompress a file, within the size limit."""
    try:
        with path.open("rb") as stream:
            if (size := os.fstat(stream.fileno()).st_size) > MOST_BYTES:
                raise TooLargeError
            data = stream.read(size)
            while more := stream.read(_CHUNK):  # a pipe has no size
                if len(data := data + more) > MOST_BYTES:
                    raise TooLargeError
        encoding = next((name for sign, name in _COMPRESSIONS.items() if data.startswith(sign)), "")
        decoded = decode_body(data, encoding)
    except TooLargeError:
        raise InputError(f"it holds more than fanfold's limit of {MOST_BYTES >> 20} MB") from None
    if decoded is None:
        raise InputError(f"its {encoding} data is damaged or cut short")
    return decoded


def decode(data: bytes | str) -> Record:
    data = data.encode() if isinstance(data, str) else data
    try:
        return Record(msgspec.json.decode(data), data)
    except msgspec.DecodeError:
        # JavaScript clients write half characters, which only the slower parser accepts.
        mended = to_json(json.loads(data.decode()))
        return Record(msgspec.json.decode(mended), mended)


def moment(value: Any) -> float | None:
    """Parse ISO 8601 (UTC by default), seconds or milliseconds into seconds since 1970."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            value = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        seconds = float(value / 1000 if value > _LAST_SECOND else value)
    except SHAPE_ERRORS:
        return None
    return seconds if 0 < seconds < _LAST_SECOND else None


def _document(data: bytes) -> Record | None:
    """Parse the file as one JSON value. None if it has to be read line by line."""
    first = _FIRST_LINE.match(data)
    assert first
    line = first[1].rstrip()
    if not line:
        raise InputError("the file is empty")
    if not line.startswith((b"[", b"{")):
        return None
    # Read by lines, a damaged document would pass for a few messages and some noise.
    if first.end() < len(data) and not line.endswith((b"[", b"{", b",", b":")):
        try:
            return Record(msgspec.json.decode(data), data)
        except (ValueError, RecursionError):
            return None
    try:
        return decode(data)
    except UnicodeError as error:
        raise InputError("it isn't text in UTF-8") from error
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):  # JSON Lines after a pretty-printer
            return decode(to_json(msgspec.json.Decoder(msgspec.Raw).decode_lines(data)))
        raise InputError(f"it isn't valid JSON: {why_unreadable(error)}") from error
