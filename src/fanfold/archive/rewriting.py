"""Makes way in a stored conversation for a history that its client has rewritten."""

import secrets
from collections import Counter
from typing import Any

import sqlalchemy as sa

from fanfold.archive.conversations import pick_items
from fanfold.archive.records import HistoryRecord
from fanfold.archive.statements import batches, insert_plain
from fanfold.archive.tables import conversations, messages, segments
from fanfold.items import Item

_C = conversations.c


def detach_messages(
    db: sa.Connection, branch: sa.Row[Any], start: int, history: HistoryRecord
) -> list[bytes]:
    """Take a conversation's own messages from `start` on out of it. Returns their digests.

    Forks keep what they share, and what the new history lacks is set aside.
    """
    start = max(start, branch.shared)
    _move_to_forks(db, branch, start)
    own = (messages.c.conversation_id == branch.id) & (messages.c.position >= start)
    rows = db.execute(sa.select(messages.c.position, messages.c.digest).where(own))
    digests = {row.position: row.digest for row in rows}
    kept = Counter(map(_content, history.items[start if start > branch.shared else 0 :]))
    removed = []
    for positions in batches(sorted(digests)):
        for position, item in sorted(pick_items(db, branch.id, positions).items()):
            kept[content := _content(item)] -= 1
            removed += [digests[position]] if kept[content] < 0 else []
    if removed:
        _set_aside(db, branch, removed, history.at)
    db.execute(messages.delete().where(own))
    drop_index(db, branch.id, start)
    return list(digests.values())


def drop_index(db: sa.Connection, conversation: str, start: int) -> None:
    """Drop the search index of a conversation's messages from `start` on."""
    stale = segments.delete().filter_by(conversation_id=conversation).where(segments.c.end > start)
    if starts := db.scalars(stale.returning(segments.c.start)).all():
        db.execute(conversations.update().filter_by(id=conversation).values(indexed=min(starts)))


def _content(item: Item) -> object:
    return item.role, *((p.id, p.text.strip()) for p in item.parts if p.kind != "thinking")


def _move_to_forks(db: sa.Connection, branch: sa.Row[Any], start: int) -> None:
    """The fork that shares most stores the messages from now on, and the others build on it."""
    sharers = (_C.base_id == branch.id) & (_C.shared > start)
    heir = db.execute(sa.select(_C.id, _C.shared).where(sharers).order_by(-_C.shared)).first()
    base = branch.id if start > branch.shared else branch.base_id
    if heir:
        shared = messages.update().where(messages.c.position.between(start, heir.shared - 1))
        db.execute(shared.filter_by(conversation_id=branch.id).values(conversation_id=heir.id))
        db.execute(segments.delete().filter_by(conversation_id=heir.id))
        moved = {"base_id": base, "shared": start, "indexed": start}
        db.execute(conversations.update().filter_by(id=heir.id).values(moved))
        db.execute(conversations.update().where(sharers).values(base_id=heir.id))


def _set_aside(db: sa.Connection, branch: sa.Row[Any], digests: list[bytes], at: float) -> None:
    """They go to an unlisted child of the conversation, where `search` and `show` find them."""
    query = sa.select(_C.id, _C.length).filter_by(parent_id=branch.id, relation="removed")
    id, length = db.execute(query).first() or (secrets.token_hex(6), 0)
    links = [secrets.token_bytes(16) for _ in digests]  # which no request leads to
    end = {"length": length + len(digests), "head": links[-1], "updated": at}
    if length:
        db.execute(conversations.update().filter_by(id=id).values(end))
    else:
        child = {"id": id, "parent_id": branch.id, "relation": "removed", "session": None}
        alone = {"base_id": None, "shared": 0, "indexed": 0, "tokens": 0, "created": at}
        db.execute(conversations.insert(), {**branch._mapping, **child, **alone, **end})
    pairs = enumerate(zip(links, digests, strict=True), length)
    rows = [(id, position, link, digest) for position, (link, digest) in pairs]
    insert_plain(db, "messages (conversation_id, position, link, digest)", rows)
