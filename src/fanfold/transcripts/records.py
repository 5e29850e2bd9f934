"""A file as JSON records: one document, or one on each line."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from fanfold.dialects.request import to_json
from fanfold.errors import InputError

MOST_BYTES = 512 * 1024 * 1024
NOT_JSON, UNKNOWN, DAMAGED = "not JSON", "unknown record", "damaged record"

_PIECE = 1 << 20
_GZIP = b"\x1f\x8b"
_FIRST_LINE = re.compile(rb"\s*+([^\n]*)")


class Record(NamedTuple):
    value: Any
    raw: bytes


class Records:
    """Iterating counts the lines that aren't JSON, and readers add what they pass over."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.skipped: Counter[str] = Counter()
        self._data = _contents(stream).removeprefix(codecs.BOM_UTF8)
        self.document = _document(self._data)

    def __iter__(self) -> Iterator[Record]:
        self.skipped.clear()
        if self.document:
            yield self.document
            return
        for line in filter(None, map(bytes.strip, io.BytesIO(self._data))):
            try:
                record = _decode(line)
            except (ValueError, RecursionError):
                self.skipped[NOT_JSON] += 1
            else:
                yield record


def _contents(stream: io.BufferedReader) -> bytes:
    source = gzip.open(stream) if stream.peek(2).startswith(_GZIP) else stream  # noqa: SIM115
    contents = io.BytesIO()
    try:
        while piece := source.read(_PIECE):
            if contents.tell() + len(piece) > MOST_BYTES:
                raise InputError(f"it holds more than fanfold's limit of {MOST_BYTES >> 20} MB")
            contents.write(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"its gzip data is damaged: {error}") from error
    return contents.getvalue()


def _document(data: bytes) -> Record | None:
    """The file as one JSON value, or None if it has to be read line by line."""
    first = _FIRST_LINE.match(data)
    assert first
    if not first[1]:
        raise InputError("the file is empty")
    line = first[1].rstrip()
    more = bool(data[first.end() : first.end() + _PIECE].strip())
    # Read by lines, a damaged document would pass for a few messages and some noise.
    if more and not (line.startswith((b"[", b"{")) and line.endswith((b"[", b"{", b",", b":"))):
        return None
    try:
        return _decode(data)
    except UnicodeError as error:
        raise InputError("it isn't text in UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"it isn't valid JSON: {error}") from error


def _decode(data: bytes) -> Record:
    try:
        return Record(msgspec.json.decode(data), data)
    except msgspec.DecodeError:
        # JavaScript clients write half characters, which only the slower parser accepts.
        mended = to_json(json.loads(data.decode()))
        return Record(msgspec.json.decode(mended), mended)
