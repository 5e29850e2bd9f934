"""Runs a deletion in short transactions, so that it needs little room and keeps nobody waiting."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import sqlalchemy as sa

from fanfold.archive import disk
from fanfold.archive.database import Archive
from fanfold.archive.deletion import Deletion
from fanfold.archive.scrubbing import scrub
from fanfold.errors import ArchiveError, DiskFullError

STEP = 8_000_000  # bytes that one transaction may change
_SMALLEST_STEP = 200_000
_SPARE = 1_000_000
_USUAL_NEED = 5_000_000  # free bytes; a step holds at least one message, perhaps a screenshot


def run_deletion(archive: Archive, deletion: Deletion) -> None:
    """If it is interrupted, the archive is whole, and what is left can be deleted again."""
    if not (path := archive.path):
        for step in _plan(archive, deletion, STEP):
            with archive.writing() as db:
                step(db)
        return
    try:
        with disk.borrowed_room(path):
            _delete_from_file(archive, path, deletion)
    except DiskFullError:
        needed = max(_USUAL_NEED, disk.log_bytes(path) + _SPARE)
        try:
            with archive.without_a_log() as exclusive:
                _delete_from_file(exclusive, path, deletion)
        except ArchiveError:
            raise DiskFullError(
                f"the disk of {archive.name} is full, and the deletion is not finished: "
                f"free {math.ceil(needed / 1e6)} MB, and try again"
            ) from None


def _delete_from_file(archive: Archive, path: Path, deletion: Deletion) -> None:
    archive.checkpoint()
    room = disk.free_bytes(path) + disk.log_bytes(path)
    took = 0.0
    for step in _plan(archive, deletion, max(_SMALLEST_STEP, min(STEP, room // 4))):
        time.sleep(took / 2)  # SQLite has no queue: a writer that waits tries now and then
        with archive.writing() as db:
            began = time.monotonic()
            step(db)
            _return_free_pages(db)
        took = time.monotonic() - began
        archive.checkpoint(truncate=disk.log_bytes(path) > 2 * STEP)
    try:
        scrub(archive, path)
    except DiskFullError:
        raise
    except ArchiveError as error:
        raise ArchiveError(
            f"deleted, but traces may stay in {archive.name} until the next `delete` or `prune`: "
            f"{error}"
        ) from None


def _plan(
    archive: Archive, deletion: Deletion, size: int
) -> Sequence[Callable[[sa.Connection], object]]:
    with archive.reading() as db:
        return list(deletion.steps(db, size))


def _return_free_pages(db: sa.Connection) -> None:
    """To the file system, in a file with `auto_vacuum`. The driver frees one page at each call."""
    if db.exec_driver_sql("PRAGMA auto_vacuum").scalar():
        free = db.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        cursor = db.connection.cursor()
        for _ in range(free):
            cursor.execute("PRAGMA incremental_vacuum(1)")
        cursor.close()
