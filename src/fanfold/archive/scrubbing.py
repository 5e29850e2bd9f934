"""After a deletion: takes what is left of the text out of a SQLite archive's files.

No step holds the write lock for long, so other programs go on writing.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from fanfold.archive.database import Archive
from fanfold.archive.pages import open_pages
from fanfold.errors import ArchiveError, DiskFullError

STALL_TIMEOUT = 10.0  # seconds without progress
_TIME_SLICE = 0.2  # seconds with the write lock, and then without
_OVERLAP = 8  # pages; between two turns, neighbours may swap their rows
_SMALL = 64_000_000  # bytes that can be rewritten in a fraction of a second
_ROOTS = "SELECT rootpage FROM sqlite_master WHERE rootpage > 1"


def scrub(archive: Archive, path: Path) -> None:
    _shrink(archive)
    swept: set[int] = set()
    _retry_until_done(lambda: _sweep(archive, path, swept), progress=swept.__len__)
    _retry_until_done(lambda: archive.checkpoint(truncate=True))


def _shrink(archive: Archive) -> None:
    """A file made without `auto_vacuum` shrinks only if it is rewritten, and then gains it."""
    with archive.reading() as db:
        shrinks = _pragma(db, "auto_vacuum")
        free = _pragma(db, "freelist_count") * _pragma(db, "page_size")
    if not shrinks and archive.size() < min(free, _SMALL):
        with suppress(DiskFullError), archive.reading() as db:
            db.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")
            db.exec_driver_sql("VACUUM")


def _sweep(archive: Archive, path: Path, swept: set[int]) -> bool:
    """Zero the unused space of further pages, for one turn. True if none is left."""
    archive.checkpoint()  # most of it, before anyone has to wait
    with archive.writing() as db:
        end = time.monotonic() + _TIME_SLICE
        while not archive.checkpoint():
            if time.monotonic() > end:
                return False
            time.sleep(0.005)
        roots = db.exec_driver_sql(_ROOTS).scalars().all()
        with open_pages(path, _pragma(db, "page_size")) as pages:
            left = [n for root in roots for n in pages.of_tree(root) if n not in swept]
            end, done = time.monotonic() + _TIME_SLICE, 0
            while done < len(left) and (done <= _OVERLAP or time.monotonic() < end):
                pages.zero_unused(left[done])
                done += 1
        # A cached page would bring its old bytes back. Any commit empties the others' caches.
        db.exec_driver_sql("PRAGMA shrink_memory")
        db.exec_driver_sql(f"PRAGMA user_version={_pragma(db, 'user_version')}")
    swept.update(left[: max(0, done - _OVERLAP)])
    return done == len(left)


def _retry_until_done(finish: Callable[[], bool], progress: Callable[[], int] = int) -> None:
    reached, since = progress(), time.monotonic()
    while not finish():
        if progress() != reached:
            reached, since = progress(), time.monotonic()
        elif time.monotonic() - since > STALL_TIMEOUT:
            raise ArchiveError("another program keeps reading it")
        time.sleep(_TIME_SLICE)


def _pragma(db: sa.Connection, name: str) -> int:
    return int(db.exec_driver_sql(f"PRAGMA {name}").scalar_one())
