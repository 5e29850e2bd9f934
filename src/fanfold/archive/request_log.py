"""With `log_requests`, the bodies that went to providers, as JSON Lines. Never their headers."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from fanfold.archive.database import Archive
from fanfold.errors import ArchiveError, InputError
from fanfold.settings import home, make_home

FILE_BYTES = 64_000_000
FILES = 5

_HEAD = re.compile(rb'\{"at":[\d.]{1,20},"link":"((?:[0-9a-f]{2}){0,32})(?:@(\w*))?"')

# Logs that earlier releases wrote quote a narrative after these words.
_QUOTING = b"Removed from the narrative, for naming what occurs nowhere in the conversation: "

Stored = Callable[[Sequence[bytes]], set[bytes]]  # which of these links an archive has

_writing = threading.Lock()


def log_path(age: int = 0) -> Path:
    """The file being written, or with `age` an older one."""
    return home() / "requests" / f"requests.{age}.jsonl"


def log_request(body: bytes, link: bytes = b"", archive: str = "") -> str | None:
    """Append a body. Returns what went wrong, if anything: a log must not fail a request.

    `link` is what the archive knows the request's history by, and `archive` is that one's `tag`.
    """
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (ValueError, RecursionError):
        # Kept as a string, so that it can't pass for lines of its own.
        body = msgspec.json.encode(body.decode(errors="replace"))
    # In JSON, a line break can only be spacing.
    flat = body.replace(b"\n", b" ").replace(b"\r", b" ")
    head = f'"at":{time.time():.3f},"link":"{link.hex()}@{archive}"'
    line = b'{%b,"request":%b}\n' % (head.encode(), flat)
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


def tag(archive: Archive) -> str:
    """Tells apart the archives that share a log. One in the home keeps it if the home moves."""
    name = f"{os.getpid()} {id(archive)}" if archive.in_memory else archive.name
    if archive.path:
        name = str(archive.path.resolve()).removeprefix(str(home().resolve()))
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


@contextmanager
def scrubbing_log(archive: str, stored: Stored) -> Iterator[None]:
    """Around a deletion. Of this archive's requests, the log then has only those still stored."""
    # A line that names no archive is this one's if its history is here.
    claimed = stored([link for path in _files() for owner, link in _heads(path) if not owner])
    try:
        yield
    finally:
        with _writing:
            for path in _files():
                heads = _heads(path)
                own = {h for h in heads if h[0] == archive or (not h[0] and h[1] in claimed)}
                kept = stored([link for _, link in own])
                if doomed := {head for head in own if head[1] not in kept}:
                    _remove(path, doomed)


def _files() -> Iterator[Path]:
    return filter(Path.exists, map(log_path, range(FILES)))


def _heads(path: Path) -> set[tuple[str, bytes]]:
    with _errors(path), open(path, "rb") as file:
        return set(map(_head, file))


def _remove(path: Path, doomed: Container[tuple[str, bytes]]) -> None:
    """In place: that needs no spare room, and another program may be appending."""
    with _errors(path), open(path, "rb") as old, open(path, "r+b") as new:
        new.writelines(line for line in old if _head(line) not in doomed)
        new.truncate()


def _head(line: bytes) -> tuple[str, bytes]:
    """A line's archive and link."""
    match = _HEAD.match(line)
    return ((match[2] or b"").decode(), bytes.fromhex(match[1].decode())) if match else ("", b"")


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArchiveError(f"requests can't be deleted from {path}: {error.strerror}") from None


def _private(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_APPEND, 0o600)


def _rotate() -> None:
    for age in reversed(range(FILES - 1)):
        with suppress(FileNotFoundError):
            log_path(age).replace(log_path(age + 1))


def blank_quotes() -> None:
    """Blanks narratives in the logs of runs, in place, since a program may still be appending."""
    for path in (home() / "logs").glob("run-*.log"):
        with suppress(FileNotFoundError), open(path, "rb") as log:
            for line in log:
                if quote := line.partition(_QUOTING)[2].strip():
                    with open(path, "r+b") as same:
                        same.seek(log.tell() - len(line) + line.rindex(quote))
                        same.write(b" " * len(quote))
