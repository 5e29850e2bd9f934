"""Room on a SQLite archive's disk. Even deleting needs some, for the write-ahead log."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOW = 2_000_000_000  # free bytes, below which room is reserved
RESERVE = 32_000_000
_LEFT_FREE = 2_000_000  # after a deletion


def free_bytes(archive: Path) -> int:
    return shutil.disk_usage(archive.parent).free


def log_bytes(archive: Path) -> int:
    """The size of the write-ahead log."""
    return _size(Path(f"{archive.resolve()}-wal"))


def reserve_room(archive: Path) -> None:
    """On a disk that is running low, keep a file that a deletion can give up."""
    with suppress(OSError):
        if free_bytes(archive) < LOW:
            _grow_reserve(archive, lambda room: min(RESERVE, room // 3))


@contextmanager
def borrowed_room(archive: Path) -> Iterator[None]:
    """Give up the reserve for a while. The next deletion may find the disk full again."""
    held = _size(_reserve(archive))
    with suppress(OSError):
        _reserve(archive).unlink()
    yield
    with suppress(OSError):
        _grow_reserve(archive, lambda room: min(held, room - _LEFT_FREE))


def _grow_reserve(archive: Path, size_for: Callable[[int], int]) -> None:
    held = _size(reserve := _reserve(archive))
    if (missing := size_for(free_bytes(archive) + held) - held) > 0:
        with open(reserve, "ab") as file:
            file.write(os.urandom(missing))  # a file system may compress zeros


def _reserve(archive: Path) -> Path:
    return Path(f"{archive}-reserve")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
