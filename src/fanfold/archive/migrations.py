"""Brings an archive to the current format, before a conversation is first filed in it.

Reading and deleting need no migration, so they work on a copy that is read-only or on a full disk.
"""

from fanfold.archive import identities
from fanfold.archive.database import Archive
from fanfold.archive.statements import lock_owners
from fanfold.archive.tables import VERSION, schema


def migrate(archive: Archive) -> None:
    """Format 2 adds a table, and has rows that format 1 can't read. No stored row changes."""
    with archive.writing() as db:
        lock_owners(db, [""])  # servers that start together take turns
        identities.metadata.create_all(db)
        db.execute(schema.update().where(schema.c.version < VERSION).values(version=VERSION))
