"""Opening the archive, and its transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from msgspec import DecodeError

from fanfold.archive import disk, tables
from fanfold.archive.compression import Damaged
from fanfold.archive.statements import lock_owners
from fanfold.errors import ArchiveError, DiskFullError, InputError, NewerArchiveError

LOCK_WAIT = 3  # seconds
_LOG_LIMIT = 4_200_000  # bytes
_PRAGMAS = ("secure_delete=ON", "foreign_keys=ON", "temp_store=MEMORY")
_SHARED = (
    *("journal_mode=WAL", "synchronous=NORMAL"),
    f"journal_size_limit={_LOG_LIMIT}",  # or the log would stay as large as the largest history
    "wal_autocheckpoint=0",  # see `checkpoint`
)
_EXCLUSIVE = ("locking_mode=EXCLUSIVE", "journal_mode=MEMORY", "cache_spill=OFF")
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
_READERS_WAIT = 100  # milliseconds; while a checkpoint waits for them, nobody can write


class Archive:
    """A SQLite file, a database URL or, with no location, a database in memory."""

    def __init__(self, location: str | Path | None = None) -> None:
        url = _url(str(location or ""))
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.in_memory = self.is_sqlite and url.database in (None, "", ":memory:")
        self.path = Path(url.database or "") if self.is_sqlite and not self.in_memory else None
        self.name = "memory" if self.in_memory else str(self.path or url.set(query={}))
        self.created = False  # whether this process made it
        single = () if self.in_memory else None
        self._engine = _sqlite(url, single) if self.is_sqlite else _postgresql(url)
        self._lock = threading.RLock()
        self._ready = False
        self._probe_connection: sqlite3.Connection | None = None
        self._probe_lock = threading.Lock()
        self._exclusive = False
        self._writer: int | None = None  # the thread that is in `writing`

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
        lock = self._lock if self.in_memory else nullcontext()
        with lock, self._errors(), self._engine.connect() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        if not self._ready:
            self.open()
        lock = self._lock if self.is_sqlite else nullcontext()
        with lock:
            with self._errors(), self._transaction() as db:
                self._writer = threading.get_ident()
                try:
                    yield db
                finally:
                    self._writer = None
            if self.path and disk.log_bytes(self.path) > _LOG_LIMIT:
                with suppress(ArchiveError):  # the write is made, and the next one tries again
                    self.checkpoint()

    def finds_nothing(self, sql: str, values: Sequence[object]) -> bool:
        """Whether a query has no rows. It never waits: in any doubt, the answer is no.

        Only a SQLite file is asked, and directly, which takes a fraction of the time of `reading`.
        """
        if not (self.path and self._ready):
            return False
        with self._probe_lock:
            try:
                self._probe_connection = self._probe_connection or sqlite3.connect(
                    f"{self.path.absolute().as_uri()}?mode=rw",
                    uri=True,
                    timeout=0,
                    check_same_thread=False,
                )
                return not self._probe_connection.execute(sql, values).fetchall()
            except sqlite3.Error:
                return False

    def checkpoint(self, truncate: bool = False) -> bool:
        """Copy the write-ahead log into the file, and perhaps empty it. False if readers hinder.

        It holds the write lock: before 3.51.3, SQLite can lose a commit that falls within another
        connection's checkpoint. One that truncates takes that lock by itself.
        """
        if not self.path or self._exclusive:
            return True
        locked = truncate or self._writer == threading.get_ident()
        with self._lock, self.reading() as db, nullcontext() if locked else self._transaction():
            db.exec_driver_sql(f"PRAGMA busy_timeout={_READERS_WAIT}")
            try:
                mode = "TRUNCATE" if truncate else "PASSIVE"
                busy, frames, copied = db.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").one()
            finally:
                db.exec_driver_sql(f"PRAGMA busy_timeout={LOCK_WAIT * 1000}")
        return not busy and frames == copied

    @contextmanager
    def without_a_log(self) -> Iterator["Archive"]:
        """The file for one user alone, with its journal in memory, so that it needs no free room.

        A crash within a commit would damage it, so this is the last resort on a full disk.
        """
        with self._lock:
            self.close()
            exclusive = Archive(self.path)
            exclusive._engine, exclusive._exclusive = (
                _sqlite(exclusive._engine.url, single=_EXCLUSIVE),
                True,
            )
            try:
                exclusive.open()
                try:
                    yield exclusive
                finally:
                    with exclusive.reading() as db:
                        db.exec_driver_sql("PRAGMA journal_mode=WAL")
            finally:
                exclusive.close()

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
        with self._probe_lock:
            if self._probe_connection:
                self._probe_connection.close()
            self._probe_connection = None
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
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError, Damaged, DecodeError) as error:
            # The driver's own message: SQLAlchemy's adds the statement and its values.
            cause, start = getattr(error, "orig", None) or error, f"the archive {self.name}"
            if self.path and _lacks_room(cause, self.path):
                raise DiskFullError(f"{start} can't be used: its disk is full") from None
            reason = str(cause).partition("\n")[0]
            raise ArchiveError(f"{start} can't be used: {reason}") from None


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


def _sqlite(url: sa.URL, single: Sequence[str] | None) -> sa.Engine:
    """With `single`, there is one connection, and those are its pragmas."""
    pool: dict[str, Any] = {"max_overflow": -1} if single is None else {"poolclass": sa.StaticPool}
    options = {"timeout": LOCK_WAIT, "isolation_level": None, "check_same_thread": False}
    engine = sa.create_engine(url, connect_args=options, **pool)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, record: Any, places: list[str], given: dict[str, Any]) -> Any:
        path = Path(places[0])
        if single is not None:
            return _connect(path, single, given)
        if not _is_sealed(path):
            try:
                return _connect(path, _SHARED, given)
            except sqlite3.Error as error:
                if not _lacks_room(error, path) or disk.log_bytes(path) or not path.stat().st_size:
                    raise
        # SQLite can't make the side files that even a reader needs, so nobody is writing.
        record.info["immutable"] = True
        return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, **given)

    @sa.event.listens_for(engine, "checkin")
    def look_again_next_time(_: object, record: Any) -> None:
        if record.info.pop("immutable", False):
            record.invalidate()

    return engine


def _connect(path: Path, pragmas: Sequence[str], options: dict[str, Any]) -> sqlite3.Connection:
    connection: sqlite3.Connection = sqlite3.connect(path, **options)
    try:
        if path.is_file() and not path.stat().st_size:  # only a new file can be given this
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
        for pragma in (*pragmas, *_PRAGMAS):
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_sealed(path: Path) -> bool:
    """Whether nobody has it open, and its folder can't be written."""
    in_use = os.path.exists(f"{path}-wal")
    return os.path.exists(path) and not (in_use or os.access(path.parent, os.W_OK))


def _lacks_room(error: BaseException, path: Path) -> bool:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_READONLY":  # for want of room, it may have been opened only for reading
        return os.access(path.parent, os.W_OK) and os.access(path, os.W_OK)
    return name in _NO_ROOM


def _version(db: sa.Connection) -> int | None:
    return db.scalar(tables.schema.select()) if sa.inspect(db).has_table("schema") else None
