"""Keeps replicas from each acting on the same form."""

import time

from fanfold.archive.optional_tables import OptionalTables
from fanfold.archive.statements import insert
from fanfold.concurrency import off_loop
from fanfold.console.once import REMEMBERED_FOR, Claims
from fanfold.team.tables import sent_forms


class SharedClaims(Claims):
    """Remembers which forms have been acted on, in the database."""

    def __init__(self, store: OptionalTables) -> None:
        self._store = store

    async def take(self, key: str) -> bool:
        return await off_loop(self._insert, key)

    async def release(self, key: str) -> None:
        await off_loop(self._delete, key)

    def _insert(self, key: str) -> bool:
        with self._store.writing() as db:
            now = time.time()
            db.execute(sent_forms.delete().where(sent_forms.c.at < now - REMEMBERED_FOR))
            new = insert(db, sent_forms).on_conflict_do_nothing().returning(sent_forms.c.key)
            return db.scalar(new, {"key": key, "at": now}) is not None

    def _delete(self, key: str) -> None:
        with self._store.writing() as db:
            db.execute(sent_forms.delete().filter_by(key=key))
