"""Tables that are no part of the format. They are made at their first use, not with the archive."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from fanfold.archive.database import Archive
from fanfold.archive.statements import lock_owners


class OptionalTables:
    """The archive, with these tables in it as well."""

    def __init__(self, archive: Archive, *tables: sa.MetaData) -> None:
        self._archive = archive
        self._missing = tables

    def add(self, tables: sa.MetaData) -> None:
        self._missing += (tables,)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        self._create()
        with self._archive.reading() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        self._create()
        with self._archive.writing() as db:
            yield db

    def _create(self) -> None:
        if missing := self._missing:
            with self._archive.writing() as db:
                lock_owners(db, [""])  # servers that start together take turns
                for metadata in missing:
                    metadata.create_all(db)
            self._missing = ()
