"""Chooses what an archive in memory gives up when it is full."""

import sqlalchemy as sa

from fanfold.archive.erasure import idle_since, median_use
from fanfold.archive.tables import conversations, notes


def to_evict(db: sa.Connection) -> list[str]:
    """The idler half of the conversations. Those with pins, which no caller resends, go last."""
    idle = idle_since(db, median_use(db))
    rows = db.execute(sa.select(conversations.c.id, conversations.c.parent_id))
    parents = {row.id: row.parent_id for row in rows}
    spared = set()
    for pinned in db.scalars(sa.select(notes.c.conversation_id).where(notes.c.kind == "pin")):
        while pinned and pinned not in spared:
            spared.add(pinned)
            pinned = parents.get(pinned)
    return [conversation for conversation in idle if conversation not in spared] or idle
