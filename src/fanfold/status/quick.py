"""A plain `fanfold status`, without the rest of the command line."""

import sqlite3
import sys

from fanfold.status.client import read_client
from fanfold.status.line import describe, describe_session
from fanfold.status.reading import has_folds, open_local_archive, read_latest

_OWNER = "local"


def print_status() -> bool:
    """False if it takes the full command, which also explains whatever is wrong."""
    try:
        line = _line()
    except (sqlite3.Error, OSError, ValueError):
        return False
    if line:
        sys.stdout.buffer.write(f"{line}\n".encode())
    return bool(line)


def _line() -> str | None:
    if not (query := open_local_archive()):
        return None
    if client := read_client():
        return describe_session(query, _OWNER, client)
    reading = read_latest(query, _OWNER)
    from_a_file = reading and not reading.folds and has_folds(query, reading.id)
    return None if from_a_file else describe(reading)
