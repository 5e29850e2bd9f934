"""Statements and results that are alike on SQLite and PostgreSQL."""

import importlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import sqlalchemy as sa

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")

_BATCH = 2_000
_ROWS = 250  # in one statement; after each, the thread has to wait its turn for the interpreter


def insert(db: sa.Connection, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
    """An insert that can say what to do on a conflict."""
    return _insert(db.dialect.name, table)


def upsert(
    db: sa.Connection,
    table: sa.Table,
    rows: Sequence[dict[str, Any]],
    replacing: tuple[str, ...] = (),
    adding: tuple[str, ...] = (),
) -> None:
    """Insert rows. Of one that is there already, only the named columns change."""
    if rows:
        db.execute(_upsert(db.dialect.name, table, replacing, adding), rows)


def insert_plain(
    db: sa.Connection, into: str, rows: Sequence[tuple[object, ...]], on_conflict: str = ""
) -> None:
    """For many rows of numbers, bytes and fanfold's own words, which need no conversion.

    They go straight to the driver, since SQLAlchemy would take longer over them than the database.
    """
    mark = "?" if db.dialect.name == "sqlite" else "%s"
    row, whole = f"({', '.join([mark] * len(rows[0]))})", len(rows) - len(rows) % _ROWS
    joined = [tuple(chain(*rows[start : start + _ROWS])) for start in range(0, whole, _ROWS)]
    for count, values in ((_ROWS, joined), (1, list(rows[whole:]))):
        if values:
            statement = f"INSERT INTO {into} VALUES {', '.join([row] * count)} {on_conflict}"
            db.exec_driver_sql(statement, values)


def _insert(database: str, table: sa.Table) -> "sqlite.Insert | postgresql.Insert":
    dialect = importlib.import_module(f"sqlalchemy.dialects.{database}")  # each is slow to import
    statement: sqlite.Insert | postgresql.Insert = dialect.insert(table)
    return statement


@cache  # building a statement takes far longer than running it
def _upsert(
    database: str, table: sa.Table, replacing: tuple[str, ...], adding: tuple[str, ...]
) -> sa.Insert:
    new = _insert(database, table)
    changes: dict[str, Any] = {name: new.excluded[name] for name in replacing}
    changes |= {name: table.c[name] + new.excluded[name] for name in adding}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def lock_owners(db: sa.Connection, owners: Iterable[str]) -> None:
    """Until the commit, no other server changes these owners' conversations.

    A transaction names all of its owners at once, so that two can't wait for each other.
    SQLite has one writer at a time anyway.
    """
    if db.dialect.name != "sqlite":
        for key in sorted({zlib.crc32(owner.encode()) for owner in owners}):
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.cast(key, sa.BigInteger))))


@contextmanager
def more_cache(db: sa.Connection) -> Iterator[None]:
    """For many inserts: hashes land all over an index, and SQLite would keep spilling its pages."""
    if db.dialect.name != "sqlite":
        yield
        return
    db.exec_driver_sql("PRAGMA cache_size=-64000")
    try:
        yield
    finally:
        db.exec_driver_sql("PRAGMA cache_size=-2000")


def has_table(db: sa.Connection, table: sa.Table) -> bool:
    """Whether the archive has a table that a migration adds. A yes is cached."""
    if not db.info.get(table):
        db.info[table] = sa.inspect(db).has_table(table.name)
    return bool(db.info[table])


def records(kind: type[T], rows: sa.Result[Any]) -> list[T]:
    names = list(map(str, rows.keys()))  # some are of a subclass, which msgspec refuses
    return [msgspec.convert(dict(zip(names, row, strict=True)), kind) for row in rows]


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Databases limit how many values one statement may have."""
    return (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))
