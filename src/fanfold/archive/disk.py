"""Room on a SQLite archive's disk. Even deleting needs some, for the write-ahead log."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

LOW = 2_000_000_000  # free bytes, below which room is reserved
RESERVE = 32_000_000


def free_bytes(archive: Path) -> int:
    return shutil.disk_usage(archive.parent).free


def log_bytes(archive: Path) -> int:
    """The size of the write-ahead log."""
    return _size(Path(f"{archive.resolve()}-wal"))


def reserve_room(archive: Path) -> None:
    """On a disk that is running low, keep a file that a deletion can give up."""
    with suppress(OSError):
        if (free := free_bytes(archive)) < LOW:
            held = _size(reserve := _reserve(archive))
            if (missing := min(RESERVE, (free + held) // 3) - held) > 0:
                with open(reserve, "ab") as file:
                    file.write(os.urandom(missing))  # a file system may compress zeros


def release_room(archive: Path) -> None:
    with suppress(OSError):
        _reserve(archive).unlink()


def _reserve(archive: Path) -> Path:
    return Path(f"{archive}-reserve")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
