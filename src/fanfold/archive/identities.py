"""Whose each conversation is, and how it ends. An archive gains this table in `migrate`."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, Identity
from fanfold.archive.statements import has_table, records, upsert
from fanfold.archive.tables import Text, calls, conversations

MAX_CANDIDATES = 16

metadata = sa.MetaData()

identities = sa.Table(
    "identities",
    metadata,
    sa.Column(
        "conversation_id",
        Text,
        sa.ForeignKey(conversations.c.id, ondelete="CASCADE"),
        primary_key=True,
    ),
    sa.Column("end_key", sa.LargeBinary, nullable=False, index=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)


def save_identity(db: sa.Connection, conversation: str, identity: Identity, key: bytes) -> None:
    row = {"conversation_id": conversation, "end_key": key, "data": msgspec.json.encode(identity)}
    upsert(db, identities, [row], replacing=("end_key", "data"))


def read_identity(db: sa.Connection, conversation: str) -> Identity | None:
    """None for a conversation that was stored without one. It belongs to any of its owner's."""
    query = sa.select(identities.c.data).filter_by(conversation_id=conversation)
    data = db.scalar(query) if has_table(db, identities) else None
    return msgspec.json.decode(data, type=Identity) if data else None


def count_requests(db: sa.Connection, conversation: str) -> int:
    query = sa.select(sa.func.count()).select_from(calls)
    return db.scalar(query.filter_by(conversation_id=conversation, purpose="reply")) or 0


def ending_with(db: sa.Connection, keys: Sequence[bytes]) -> list[Conversation]:
    """The latest few conversations that have one of these end keys."""
    if not (keys and has_table(db, identities)):
        return []
    query = conversations.select().join(identities).where(identities.c.end_key.in_(keys))
    latest = query.order_by(conversations.c.updated.desc()).limit(MAX_CANDIDATES)
    return records(Conversation, db.execute(latest))


def nothing_like(
    archive: Archive, keys: Sequence[bytes], links: Sequence[bytes], digests: Sequence[bytes]
) -> bool:
    """Whether it shows at a glance that none of these end keys, links and digests is stored."""
    places = ("identities WHERE end_key", "messages WHERE link", "messages WHERE digest")
    tests = (
        f"SELECT 1 FROM {place} IN ({', '.join('?' * len(values))})"
        for place, values in zip(places, (keys, links, digests), strict=True)
        if values
    )
    return archive.finds_nothing(f"{' UNION ALL '.join(tests)} LIMIT 1", [*keys, *links, *digests])


def ends_with(db: sa.Connection, conversation: str, keys: Sequence[bytes]) -> bool:
    query = sa.select(identities.c.end_key).filter_by(conversation_id=conversation)
    return db.scalar(query) in keys
