"""Keeps replicas from each paying for the same background summary."""

import secrets
import time

from fanfold.archive.additions import Addition
from fanfold.archive.statements import insert
from fanfold.engine.narration.draft import DEADLINE
from fanfold.engine.request.turn import Turn
from fanfold.errors import ArchiveError
from fanfold.team.tables import claims


class Claims:
    def __init__(self, store: Addition) -> None:
        self._store = store
        self._replica = secrets.token_hex(8)

    def take(self, turn: Turn) -> bool:
        """Whether this replica is the one to summarise for the conversation's next fold."""
        try:
            turn.core.journal.flush(turn.thread)  # which names the conversation
            work = f"{turn.thread.conversation} {turn.fold.cut if turn.fold else 0}"
            with self._store.writing() as db:
                now = time.time()
                db.execute(claims.delete().where(claims.c.until < now))
                new = insert(db, claims).values(work=work, by=self._replica, until=now + DEADLINE)
                db.execute(new.on_conflict_do_nothing())
                mine = claims.select().filter_by(work=work, by=self._replica)
                return db.scalar(mine) is not None
        except ArchiveError:
            return False
