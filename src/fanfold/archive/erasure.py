"""Deleting conversations, with every text that only they held."""

from collections.abc import Sequence

import sqlalchemy as sa

from fanfold.archive import tables
from fanfold.archive.conversations import lineage
from fanfold.archive.records import Conversation, Deleted
from fanfold.archive.statements import batches, lock_owners, records
from fanfold.archive.tables import conversations, messages, originals

_BY_CONVERSATION = (
    tables.segments,
    tables.folds,
    tables.notes,
    tables.events,
    tables.calls,
    tables.tallies,
)


def with_descendants(db: sa.Connection, ids: Sequence[str]) -> list[str]:
    found = dict.fromkeys(ids)
    while ids:
        query = sa.select(conversations.c.id)
        children = (db.scalars(query.where(conversations.c.parent_id.in_(b))) for b in batches(ids))
        ids = [child for batch in children for child in batch if child not in found]
        found |= dict.fromkeys(ids)
    return list(found)


def idle_since(db: sa.Connection, moment: float, owner: str | None = None) -> list[str]:
    """The conversations last used before `moment`, but for those that a newer one builds on."""
    c = conversations.c
    query = sa.select(c.id, c.parent_id, c.updated)
    rows = db.execute(query.where(c.owner == owner) if owner else query).all()
    parents = {row.id: row.parent_id for row in rows}
    needed: set[str | None] = set()
    for row in rows:
        conversation = row.id if row.updated >= moment else None
        while conversation and conversation not in needed:
            needed.add(conversation)
            conversation = parents.get(conversation)
    return [row.id for row in rows if row.id not in needed]


def erase(db: sa.Connection, ids: Sequence[str]) -> Deleted:
    """Delete conversations and their descendants. `Archive.scrub` must follow the commit."""
    named = [
        conversation
        for batch in batches(ids)
        for conversation in records(
            Conversation, db.execute(conversations.select().where(conversations.c.id.in_(batch)))
        )
    ]
    lock_owners(db, (conversation.owner for conversation in named))
    doomed = with_descendants(db, [conversation.id for conversation in named])
    # A fork's first messages stay with the conversations that it took them from.
    ancestors = {s.conversation for fork in named if fork.shared for s in lineage(db, fork)}
    heirs = _hand_down(db, doomed)
    digests: set[bytes] = set()
    for batch in batches(doomed):
        digests.update(drop_messages(db, messages.c.conversation_id.in_(batch)))
        for table in _BY_CONVERSATION:
            db.execute(table.delete().where(table.c.conversation_id.in_(batch)))
        gone = conversations.delete().where(conversations.c.id.in_(batch))
        drop_unused_originals(db, db.scalars(gone.returning(conversations.c.envelope)).all())
    holders = sa.select(messages.c.conversation_id).distinct()
    sharing = {
        conversation
        for batch in batches(list(digests))
        for conversation in db.scalars(holders.where(messages.c.digest.in_(batch)))
    }
    return Deleted(doomed, sorted(sharing | heirs | ancestors.difference(doomed)))


def erase_owner(db: sa.Connection, owner: str) -> Deleted:
    lock_owners(db, [owner])
    ids = db.scalars(sa.select(conversations.c.id).where(conversations.c.owner == owner)).all()
    deleted = erase(db, ids)
    for table in (tables.calls, tables.tallies, tables.routes):
        db.execute(table.delete().where(table.c.owner == owner))
    return deleted


def stored_links(db: sa.Connection, links: Sequence[bytes]) -> set[bytes]:
    query, link = sa.select(messages.c.link), messages.c.link
    return {found for batch in batches(links) for found in db.scalars(query.where(link.in_(batch)))}


def _hand_down(db: sa.Connection, doomed: list[str]) -> set[str]:
    """Move shared openings to a conversation that stays. Returns all that share one."""
    c, gone, heirs = conversations.c, set(doomed), set[str]()
    sharers = sa.select(c.id, c.base_id, c.shared).order_by(c.shared.desc(), c.id)
    while left := [
        row
        for batch in batches(doomed)
        for row in db.execute(sharers.where(c.base_id.in_(batch)))
        if row.id not in gone
    ]:
        heirs.update(row.id for row in left)
        for base, heir in {row.base_id: row for row in reversed(left)}.items():
            below, start = db.execute(sa.select(c.base_id, c.shared).where(c.id == base)).one()
            opening = messages.c.conversation_id == base, messages.c.position < heir.shared
            db.execute(messages.update().where(*opening).values(conversation_id=heir.id))
            db.execute(tables.segments.delete().filter_by(conversation_id=heir.id))
            moved = {"base_id": below, "shared": start, "indexed": start}
            db.execute(conversations.update().where(c.id == heir.id).values(moved))
            others = [row.id for row in left if row.base_id == base and row.id != heir.id]
            for batch in batches(others):
                db.execute(conversations.update().where(c.id.in_(batch)).values(base_id=heir.id))
    return heirs


def drop_messages(db: sa.Connection, which: sa.ColumnElement[bool]) -> Sequence[bytes]:
    digests = db.scalars(messages.delete().where(which).returning(messages.c.digest)).all()
    drop_unused_originals(db, digests)
    return digests


def drop_unused_originals(db: sa.Connection, digests: Sequence[bytes]) -> None:
    unused = originals.delete().where(
        ~sa.exists().where(messages.c.digest == originals.c.digest),
        ~sa.exists().where(conversations.c.envelope == originals.c.digest),
    )
    for batch in batches(digests):
        db.execute(unused.where(originals.c.digest.in_(batch)))


def median_use(db: sa.Connection) -> float:
    """The moment before which half of the conversations were last used."""
    moments = db.scalars(sa.select(conversations.c.updated).order_by("updated")).all()
    return float(moments[len(moments) // 2]) if moments else 0.0
