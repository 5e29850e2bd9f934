"""Keeps replicas from each paying for the same background summary."""

import secrets
import time

from fanfold.archive.optional_tables import OptionalTables
from fanfold.archive.statements import insert
from fanfold.errors import ArchiveError
from fanfold.team.tables import claims

LEASE_SECONDS = 180.0  # seconds, which is as long as a summary may take


class SummaryLease:
    """A lock between replicas that lapses by itself."""

    def __init__(self, store: OptionalTables) -> None:
        self._store = store
        self._replica = secrets.token_hex(8)

    def take(self, work: str) -> bool:
        """Whether this replica is the one to do this work."""
        try:
            with self._store.writing() as db:
                now = time.time()
                db.execute(claims.delete().where(claims.c.until < now))
                new = insert(db, claims).values(
                    work=work, by=self._replica, until=now + LEASE_SECONDS
                )
                db.execute(new.on_conflict_do_nothing())
                mine = claims.select().filter_by(work=work, by=self._replica)
                return db.scalar(mine) is not None
        except ArchiveError:
            return False
