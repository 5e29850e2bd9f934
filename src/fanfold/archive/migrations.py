"""Brings an archive to the current format, before a conversation is first filed in it.

Reading and deleting need no migration, so they work on a copy that is read-only or on a full disk.
"""

import sqlalchemy as sa

from fanfold.archive import drafts, identities
from fanfold.archive.database import Archive
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import VERSION, schema


def migrate(archive: Archive) -> None:
    """Format 2 adds tables and a column, and has rows that format 1 can't read. None changes."""
    with archive.writing() as db:
        lock_owners(db, [""])  # servers that start together take turns
        identities.metadata.create_all(db)
        drafts.metadata.create_all(db)
        if all(column["name"] != "at" for column in sa.inspect(db).get_columns("messages")):
            db.exec_driver_sql("ALTER TABLE messages ADD COLUMN at BIGINT")
        db.execute(schema.update().where(schema.c.version < VERSION).values(version=VERSION))
