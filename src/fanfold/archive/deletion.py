"""Deleting conversations, with every text that only they held."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import sqlalchemy as sa

from fanfold.archive import tables
from fanfold.archive.conversations import LISTED, lineage
from fanfold.archive.records import Conversation, Deleted
from fanfold.archive.statements import batches, lock_owners, records
from fanfold.archive.tables import conversations, messages, notes, originals

_BY_CONVERSATION = (
    tables.segments,
    tables.folds,
    tables.notes,
    tables.events,
    tables.calls,
    tables.tallies,
)
_SIZES = (
    sa.select(messages.c.position, sa.func.length(originals.c.data))
    .join(originals, messages.c.digest == originals.c.digest)
    .where(messages.c.conversation_id == sa.bindparam("conversation"))
    .order_by(messages.c.position.desc())
)
_PARTS = ("fork", "subagent")  # a conversation that continues another is one of its own
_INDEXES = 12_000  # bytes; the pages of indexes that change when a message goes

Step = Callable[[sa.Connection], None]


class Deletion:
    """Erases exactly these conversations, in steps. After each the archive is consistent.

    With `idle_since`, it spares any that has been used since. With `owner`, that owner's usage
    goes too.
    """

    def __init__(
        self, ids: Sequence[str], idle_since: float = math.inf, owner: str | None = None
    ) -> None:
        self._ids = ids
        self._idle_since = idle_since
        self._owner = owner
        self._gone: set[str] = set()
        self._sharing: set[str] = set()

    @property
    def deleted(self) -> Deleted:
        gone = [id for id in self._ids if id in self._gone]
        return Deleted(gone, sorted(self._sharing - self._gone))

    def steps(self, db: sa.Connection, size: float) -> Iterator[Step]:
        """Each changes about `size` bytes. A conversation larger than that goes from its end."""
        group: list[str] = []
        taken = 0
        named = read_conversations(db, [*{*self._ids, *_set_aside(db, self._ids)}])
        for conversation in sorted(named, key=_deletion_order):
            for position, stored in db.execute(_SIZES, {"conversation": conversation.id}):
                if taken and taken + stored + _INDEXES > size:
                    yield partial(self._delete, group, conversation.id, position + 1)
                    group, taken = [], 0
                taken += stored + _INDEXES
            group.append(conversation.id)
        if group:
            yield partial(self._delete, group, None, 0)
        if self._owner is not None:
            yield partial(_delete_usage, self._owner)

    def _delete(self, whole: list[str], cut: str | None, length: int, db: sa.Connection) -> None:
        ids = [*whole, cut] if cut else whole
        lock_owners(db, (found.owner for found in read_conversations(db, ids)))
        chosen = [
            found for found in read_conversations(db, ids) if found.updated < self._idle_since
        ]
        digests = self._delete_whole(db, [found for found in chosen if found.id != cut])
        for found in chosen:
            digests += _shorten(db, found, length) if found.id == cut else ()
        holders = sa.select(messages.c.conversation_id).distinct()
        for batch in batches(digests):
            self._sharing.update(db.scalars(holders.where(messages.c.digest.in_(batch))))

    def _delete_whole(self, db: sa.Connection, doomed: list[Conversation]) -> list[bytes]:
        """Returns the digests of their messages."""
        c, ids, digests = conversations.c, [found.id for found in doomed], list[bytes]()
        # A fork's first messages stay with the conversations that it took them from.
        self._sharing.update(s.conversation for f in doomed if f.shared for s in lineage(db, f))
        self._sharing |= _reassign_shared(db, ids)
        for batch in batches(ids):
            digests += drop_messages(db, messages.c.conversation_id.in_(batch))
            for table in _BY_CONVERSATION:
                db.execute(table.delete().where(table.c.conversation_id.in_(batch)))
            gone = conversations.delete().where(c.id.in_(batch))
            drop_unused_originals(db, db.scalars(gone.returning(c.envelope)).all())
            orphans = conversations.update().where(c.parent_id.in_(batch)).returning(c.id)
            self._sharing.update(db.scalars(orphans.values(parent_id=None, relation=None)))
        self._gone.update(ids)
        return digests


def descendants(db: sa.Connection, id: str) -> list[Conversation]:
    """A conversation's forks and sub-agents, and theirs."""
    c, parents, found = conversations.c, [id], dict[str, Conversation]()
    parts = conversations.select().where(c.relation.in_(_PARTS), c.id != id).order_by(c.created)
    while parents:
        rows = (db.execute(parts.where(c.parent_id.in_(batch))) for batch in batches(parents))
        new = {n.id: n for batch in rows for n in records(Conversation, batch) if n.id not in found}
        found, parents = found | new, list(new)
    return list(found.values())


def owned_by(db: sa.Connection, owner: str) -> Sequence[str]:
    return db.scalars(sa.select(conversations.c.id).filter_by(owner=owner).where(LISTED)).all()


def idle_since(db: sa.Connection, moment: float, owner: str | None = None) -> list[str]:
    """The conversations last used before `moment`, but for those that a newer one builds on."""
    c = conversations.c
    query = sa.select(c.id, c.parent_id, c.updated).where(LISTED)
    rows = db.execute(query.where(c.owner == owner) if owner else query).all()
    parents = {row.id: row.parent_id for row in rows}
    needed: set[str | None] = set()
    for row in rows:
        conversation = row.id if row.updated >= moment else None
        while conversation and conversation not in needed:
            needed.add(conversation)
            conversation = parents.get(conversation)
    return [row.id for row in rows if row.id not in needed]


def stored_links(db: sa.Connection, links: Sequence[bytes]) -> set[bytes]:
    query, link = sa.select(messages.c.link), messages.c.link
    return {found for batch in batches(links) for found in db.scalars(query.where(link.in_(batch)))}


def read_conversations(db: sa.Connection, ids: Sequence[str]) -> list[Conversation]:
    queries = (conversations.select().where(conversations.c.id.in_(b)) for b in batches(ids))
    return [found for query in queries for found in records(Conversation, db.execute(query))]


def _set_aside(db: sa.Connection, ids: Sequence[str]) -> list[str]:
    """What holds the messages that their clients removed, which are part of these conversations."""
    children = sa.select(conversations.c.id).filter_by(relation="removed")
    queries = (children.where(conversations.c.parent_id.in_(batch)) for batch in batches(ids))
    return [id for query in queries for id in db.scalars(query)]


def _deletion_order(conversation: Conversation) -> tuple[bool, float]:
    """An unlisted child is never left behind, and few openings have to be handed down."""
    return conversation.relation != "removed", -conversation.created


def _delete_usage(owner: str, db: sa.Connection) -> None:
    lock_owners(db, [owner])
    for table in (tables.calls, tables.tallies, tables.routes):
        db.execute(table.delete().where(table.c.owner == owner))


def _shorten(db: sa.Connection, conversation: Conversation, length: int) -> Sequence[bytes]:
    """Drop a conversation's end, as far as no other shares it. Returns the messages' digests."""
    c, id = conversations.c, conversation.id
    shared = db.scalar(sa.select(sa.func.max(c.shared)).where(c.base_id == id))
    length = max(length, shared or 0, conversation.shared + 1)
    if length >= conversation.length:
        return ()
    for table in (tables.folds, tables.notes):
        db.execute(table.delete().where(table.c.conversation_id == id, table.c.length > length))
    stale = tables.segments.delete().filter_by(conversation_id=id)
    starts = db.scalars(
        stale.where(tables.segments.c.end > length).returning(tables.segments.c.start)
    )
    indexed = min([conversation.indexed, *starts])
    head = db.scalar(sa.select(messages.c.link).filter_by(conversation_id=id, position=length - 1))
    shorter = {"length": length, "head": head, "indexed": indexed}
    db.execute(conversations.update().filter_by(id=id).values(shorter))
    return drop_messages(db, (messages.c.conversation_id == id) & (messages.c.position >= length))


def _reassign_shared(db: sa.Connection, doomed: list[str]) -> set[str]:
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
    for batch in batches(digests):
        unused = originals.delete().where(
            ~sa.exists().where(messages.c.digest == originals.c.digest),
            ~sa.exists().where(conversations.c.envelope == originals.c.digest),
            originals.c.digest.in_(batch),
        )
        db.execute(unused)


def median_use(db: sa.Connection) -> float:
    """The moment before which half of the conversations were last used."""
    moments = db.scalars(sa.select(conversations.c.updated).order_by("updated")).all()
    return float(moments[len(moments) // 2]) if moments else 0.0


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
