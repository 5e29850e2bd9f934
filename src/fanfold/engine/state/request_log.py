"""With `log_requests`, the bodies that went to providers, as JSON Lines. Never their headers."""

import os
import re
import threading
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from fanfold.errors import ArchiveError, InputError
from fanfold.settings import home, make_home

FILE_BYTES = 64_000_000
FILES = 5

_LINK = re.compile(rb'\{"at":[\d.]{1,20},"link":"((?:[0-9a-f]{2}){1,32})"')

_writing = threading.Lock()


def log_path(age: int = 0) -> Path:
    """The file being written, or with `age` an older one."""
    return home() / "requests" / f"requests.{age}.jsonl"


def log_request(body: bytes, link: bytes = b"") -> str | None:
    """Append a body. Returns what went wrong, if anything: a log must not fail a request.

    `link` is what the archive knows the request's history by.
    """
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError):
        # Kept as a string, so that it can't pass for lines of its own.
        body = msgspec.json.encode(body.decode(errors="replace"))
    # In JSON, a line break can only be spacing.
    flat = body.replace(b"\n", b" ").replace(b"\r", b" ")
    line = b'{"at":%.3f,"link":"%b","request":%b}\n' % (time.time(), link.hex().encode(), flat)
    path = log_path()
    try:
        with _writing:
            make_home()
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if path.exists() and path.stat().st_size + len(line) > FILE_BYTES:
                _rotate()
            with open(path, "ab", opener=_private) as file:
                file.write(line)
    except OSError as error:
        return f"Requests can't be logged to {path}: {error.strerror}"
    except InputError as error:
        return f"Requests can't be logged: {error}"
    return None


def scrub_log(stored: Callable[[Sequence[bytes]], Container[bytes]]) -> None:
    """After a deletion, keep only the requests whose links are still `stored`."""
    with _writing:
        for path in filter(Path.exists, map(log_path, range(FILES))):
            try:
                lines = [(line, _link(line)) for line in path.read_bytes().splitlines(True)]
                kept = stored([link for _, link in lines])
                # In place: that needs no spare room, and another program may be appending.
                with open(path, "wb", opener=_private) as file:
                    file.writelines(line for line, link in lines if link in kept)
            except OSError as error:
                raise ArchiveError(f"deleted, but not from {path}: {error.strerror}") from None


def _link(line: bytes) -> bytes:
    return bytes.fromhex(match[1].decode()) if (match := _LINK.match(line)) else b""


def _private(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_APPEND, 0o600)


def _rotate() -> None:
    for age in reversed(range(FILES - 1)):
        with suppress(FileNotFoundError):
            log_path(age).replace(log_path(age + 1))
