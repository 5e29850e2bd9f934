"""Reading conversations and their originals."""

from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from fanfold.archive.database import decompress, records
from fanfold.archive.records import Conversation
from fanfold.archive.tables import conversations, messages, originals
from fanfold.dialects import DIALECTS
from fanfold.dialects.request import Request
from fanfold.errors import InputError


class Stretch(NamedTuple):
    """The positions of a history that one conversation, itself or an ancestor, stored."""

    conversation: str
    start: int
    end: int


def list_conversations(
    db: sa.Connection, owner: str, limit: int | None = None
) -> list[Conversation]:
    """The most recently used first."""
    query = conversations.select().where(conversations.c.owner == owner)
    return records(Conversation, db.execute(query.order_by(sa.desc("updated")).limit(limit)))


def find_conversation(db: sa.Connection, owner: str, name: str) -> Conversation:
    """By its id, by the start of its id, or as `last`."""
    if name == "last":
        found = list_conversations(db, owner, limit=1)
    elif name.isascii() and name.isalnum():
        ids = conversations.c.id.between(name.lower(), name.lower() + "z")
        query = conversations.select().where(ids, conversations.c.owner == owner)
        found = records(Conversation, db.execute(query.limit(2)))
    else:
        found = []
    if not found:
        raise InputError(
            "there is no conversation yet"
            if name == "last"
            else f"there is no conversation {name!r}"
        )
    if len(found) > 1:
        raise InputError(f"more than one conversation starts with {name!r}")
    return found[0]


def lineage(db: sa.Connection, conversation: Conversation) -> list[Stretch]:
    """Where a conversation's messages are, oldest first."""
    stretches = [Stretch(conversation.id, conversation.shared, conversation.length)]
    parent = conversation.parent_id
    query = sa.select(conversations.c.shared, conversations.c.parent_id)
    while stretches[-1].start and parent:
        shared, grandparent = db.execute(query.where(conversations.c.id == parent)).one()
        stretches.append(Stretch(parent, shared, stretches[-1].start))
        parent = grandparent
    return stretches[::-1]


def read_originals(
    db: sa.Connection, conversation: Conversation, start: int = 0, end: int | None = None
) -> list[bytes]:
    """The exact JSON of the messages at these positions."""
    end = conversation.length if end is None else end
    query = sa.select(originals.c.data).join(messages, messages.c.digest == originals.c.digest)
    return [
        decompress(data)
        for stretch in lineage(db, conversation)
        for data in db.scalars(
            query.where(
                messages.c.conversation_id == stretch.conversation,
                messages.c.position >= max(start, stretch.start),
                messages.c.position < min(end, stretch.end),
            ).order_by(messages.c.position)
        )
    ]


def read_envelope(db: sa.Connection, conversation: Conversation) -> Request:
    """The latest request's fields, with only its leading instructions for entries."""
    query = sa.select(originals.c.data).where(originals.c.digest == conversation.envelope)
    body = decompress(db.execute(query).scalar_one())
    return Request.parse(body, DIALECTS[conversation.dialect], conversation.model)


def read_request(db: sa.Connection, conversation: Conversation) -> Request:
    """The conversation as its client last sent it."""
    request = read_envelope(db, conversation)
    request.entries = [*request.entries, *map(msgspec.Raw, read_originals(db, conversation))]
    return request
