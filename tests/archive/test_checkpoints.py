"""Before 3.51.3, SQLite may be corrupted by a checkpoint beside another connection's commit."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from fanfold.archive.database import Archive


def test_nobody_can_write_during_a_checkpoint_and_the_log_stays_small(tmp_path):
    archive, checkpoints = Archive(path := tmp_path / "archive.db"), []

    def watch(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            checkpoints.append(statement)
            with (
                closing(sqlite3.connect(path, timeout=0)) as other,
                pytest.raises(sqlite3.OperationalError, match="locked"),
            ):
                other.execute("BEGIN IMMEDIATE")

    with closing(archive):
        with archive.writing() as db:
            db.exec_driver_sql("CREATE TABLE filler (data)")
            assert db.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
            sa.event.listen(db.engine, "before_cursor_execute", watch)
        for _ in range(30):
            with archive.writing() as db:
                db.exec_driver_sql("INSERT INTO filler VALUES (zeroblob(500000))")
            assert path.with_name("archive.db-wal").stat().st_size < 5_000_000
    assert 2 <= len(checkpoints) <= 4
