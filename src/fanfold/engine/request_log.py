"""With `log_requests`, the bodies that went to providers, as JSON Lines. Never their headers."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from fanfold.errors import InputError
from fanfold.settings import home, make_home

FILE_BYTES = 64_000_000
FILES = 5

_writing = threading.Lock()


def log_path(age: int = 0) -> Path:
    """The file being written, or with `age` an older one."""
    return home() / "requests" / f"requests.{age}.jsonl"


def log_request(body: bytes) -> str | None:
    """Append a body. Returns what went wrong, if anything: a log must not fail a request."""
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError):
        # Kept as a string, so that it can't pass for lines of its own.
        body = msgspec.json.encode(body.decode(errors="replace"))
    # In JSON, a line break can only be spacing.
    flat = body.replace(b"\n", b" ").replace(b"\r", b" ")
    line = b'{"at":%.3f,"request":%b}\n' % (time.time(), flat)
    path = log_path()
    try:
        with _writing:
            make_home()
            path.parent.mkdir(mode=0o700, exist_ok=True)
            if path.exists() and path.stat().st_size + len(line) > FILE_BYTES:
                _rotate()
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(line)
    except OSError as error:
        return f"Requests can't be logged to {path}: {error.strerror}"
    except InputError as error:
        return f"Requests can't be logged: {error}"
    return None


def _rotate() -> None:
    for age in reversed(range(FILES - 1)):
        with suppress(FileNotFoundError):
            log_path(age).replace(log_path(age + 1))
