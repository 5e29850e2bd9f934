"""Opening the archive, and its transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from fanfold.archive import tables
from fanfold.archive.compression import Damaged
from fanfold.archive.statements import lock_owners
from fanfold.errors import ArchiveError, InputError, NewerArchiveError

LOCK_WAIT = 3  # seconds
_PRAGMAS = (
    *("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON", "foreign_keys=ON"),
    "journal_size_limit=4200000",  # or the log would stay as large as the largest history
)


class Archive:
    """A SQLite file, a database URL or, with no location, a database in memory."""

    def __init__(self, location: str | Path | None = None) -> None:
        url = _url(str(location or ""))
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.in_memory = self.is_sqlite and url.database in (None, "", ":memory:")
        self.path = Path(url.database or "") if self.is_sqlite and not self.in_memory else None
        self.name = "memory" if self.in_memory else str(self.path or url.set(query={}))
        self.created = False  # whether this process made it
        self._engine = _sqlite(url, self.in_memory) if self.is_sqlite else _postgresql(url)
        self._lock = threading.RLock()
        self._ready = False
        self._glancer: sqlite3.Connection | None = None
        self._glancing = threading.Lock()

    def open(self) -> None:
        """Make the archive or check its version. Reading and writing do so by themselves."""
        with self._lock, self._errors():
            if self._ready:
                return
            if self.path:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not self.path.exists():  # SQLite gives its side files the same mode
                    self.path.touch(mode=0o600)
            with self._engine.connect() as db:
                version = _version(db)
            if version is None:
                with self._transaction() as db:
                    lock_owners(db, [""])  # nobody's name: servers that start together take turns
                    version = _version(db) or self._create(db)
            if version > tables.VERSION:
                raise NewerArchiveError(
                    f"the archive {self.name} has format version {version}, and this fanfold "
                    f"reads up to {tables.VERSION}: upgrade fanfold"
                )
            self._ready = True

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if not self._ready:
            self.open()
        # In memory there is only one connection.
        turn = self._lock if self.in_memory else nullcontext()
        with turn, self._errors(), self._engine.connect() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        if not self._ready:
            self.open()
        turn = self._lock if self.is_sqlite else nullcontext()
        with turn, self._errors(), self._transaction() as db:
            yield db

    def finds_nothing(self, sql: str, values: Sequence[object]) -> bool:
        """Whether a query has no rows. It never waits: in any doubt, the answer is no.

        Only a SQLite file is asked, and directly, which takes a fraction of the time of `reading`.
        """
        if not (self.path and self._ready):
            return False
        with self._glancing:
            try:
                self._glancer = self._glancer or sqlite3.connect(
                    f"{self.path.absolute().as_uri()}?mode=rw",
                    uri=True,
                    timeout=0,
                    check_same_thread=False,
                )
                return not self._glancer.execute(sql, values).fetchall()
            except sqlite3.Error:
                return False

    def scrub(self) -> None:
        """After a deletion, rewrite the file and empty its write-ahead log.

        `secure_delete` alone misses the copies that a row leaves when it moves within the file.
        """
        if not self.path:
            return
        try:
            with self.reading() as db:
                db.exec_driver_sql("VACUUM")
                if db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise ArchiveError("another program has it busy")
        except ArchiveError as error:
            raise ArchiveError(
                f"deleted, but traces may stay in {self.name} until the next deletion: {error}"
            ) from None

    def size(self) -> int:
        """The bytes in use."""
        with self.reading() as db:
            if not self.is_sqlite:
                return int(db.scalar(sa.text("SELECT pg_database_size(current_database())")))
            pages, free, size = (
                db.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("page_count", "freelist_count", "page_size")
            )
        return int((pages - free) * size)

    def close(self) -> None:
        with self._glancing:
            if self._glancer:
                self._glancer.close()
            self._glancer = None
        if not self.in_memory:
            self._engine.dispose()

    def _create(self, db: sa.Connection) -> int:
        tables.metadata.create_all(db)
        db.execute(tables.schema.insert().values(version=tables.VERSION))
        self.created = True
        return tables.VERSION

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as db:
            if self.is_sqlite:  # a reader that turns into a writer would fail without waiting
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, OSError, Damaged, msgspec.DecodeError) as error:
            # The driver's own message: SQLAlchemy's adds the statement and its values.
            cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
            raise ArchiveError(f"the archive {self.name} can't be used: {cause}") from None


def _url(location: str) -> sa.URL:
    if "://" not in location:
        path = str(Path(location).expanduser().absolute()) if location else None
        return sa.URL.create("sqlite", database=path)
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):  # its message would quote the password
        raise InputError("the archive's URL can't be read") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(f"the archive must be SQLite or PostgreSQL, not {url.get_backend_name()}")
    return url.set(drivername="sqlite")


def _postgresql(url: sa.URL) -> sa.Engine:
    url = url.update_query_dict({"connect_timeout": str(LOCK_WAIT), **url.query})
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, pool_size=10, pool_timeout=LOCK_WAIT)
    except ImportError:
        raise InputError("PostgreSQL needs an extra: pip install 'fanfold[team]'") from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_WAIT}s'")
        connection.commit()

    return engine


def _sqlite(url: sa.URL, in_memory: bool) -> sa.Engine:
    pool: dict[str, Any] = {"poolclass": sa.StaticPool} if in_memory else {"max_overflow": -1}
    if sealed := not in_memory and _is_sealed(Path(url.database or "")):
        pool = {"poolclass": sa.NullPool}  # so that each use sees whether it still is
    options = {"timeout": LOCK_WAIT, "isolation_level": None, "check_same_thread": False}
    engine = sa.create_engine(url, connect_args=options, **pool)

    @sa.event.listens_for(engine, "do_connect")
    def choose(_: object, __: object, places: list[str], given: dict[str, Any]) -> Any:
        if sealed and _is_sealed(path := Path(places[0])):
            return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, **given)
        return None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _is_sealed(path: Path) -> bool:
    """Whether nobody has it open, and SQLite can't make the side files that even a reader needs."""
    in_use = os.path.exists(f"{path}-wal")
    return os.path.exists(path) and not (in_use or os.access(path.parent, os.W_OK))


def _version(db: sa.Connection) -> int | None:
    return db.scalar(tables.schema.select()) if sa.inspect(db).has_table("schema") else None
