"""Reading conversations and their originals."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.compression import decompress
from fanfold.archive.records import Conversation, FoldEntry
from fanfold.archive.statements import records
from fanfold.archive.tables import calls, conversations, messages, originals
from fanfold.dialects import DIALECTS
from fanfold.dialects.request import Request, read_item, translated
from fanfold.errors import InputError
from fanfold.items import Item

# What a client took out of its history is kept in a child, which is no conversation of its own.
LISTED = conversations.c.relation.is_distinct_from("removed")

_STORED = (
    sa.select(messages.c.position, messages.c.link, originals.c.dialect, originals.c.data)
    .join(originals, messages.c.digest == originals.c.digest)
    .where(messages.c.conversation_id == sa.bindparam("conversation"))
)
_PICKED = _STORED.where(messages.c.position.in_(sa.bindparam("positions", expanding=True)))
_RUN = _STORED.where(
    messages.c.position.between(sa.bindparam("first"), sa.bindparam("last"))
).order_by(messages.c.position)
_BASE = sa.select(conversations.c.shared, conversations.c.base_id).where(
    conversations.c.id == sa.bindparam("conversation")
)
_UP_TO = (
    sa.select(*(column for column in conversations.c if column.name != "length"))
    .add_columns((messages.c.position + 1).label("length"))
    .join(messages)
    .where(messages.c.link == sa.bindparam("link"))
)


class StoredRange(NamedTuple):
    """The positions of a history that one conversation, itself or an ancestor, stored."""

    conversation: str
    start: int
    end: int


def check_owner(owner: str) -> str:
    """Return an owner's name, if it is one that conversations can be stored under."""
    if not (owner and owner.isprintable()):
        raise InputError(f"owner must be a name of printable characters, not {owner[:60]!r}")
    return str(owner)


def list_conversations(
    db: sa.Connection, owner: str, limit: int | None = None
) -> list[Conversation]:
    """The most recently used first."""
    query = conversations.select().where(conversations.c.owner == owner, LISTED)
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


def read_conversation(db: sa.Connection, id: str | None) -> Conversation | None:
    return next(
        iter(records(Conversation, db.execute(conversations.select().filter_by(id=id)))), None
    )


def compacted_before(db: sa.Connection, conversation: Conversation) -> list[Conversation]:
    """The conversations that a client's own summaries stand for in this one, the latest first."""
    found, seen, child = [], {conversation.id}, conversation
    while child.relation in ("compacted", "fork") and child.parent_id not in seen:
        if not (parent := read_conversation(db, child.parent_id)):
            break
        found += [parent] if child.relation == "compacted" else []
        seen.add((child := parent).id)
    return found


def lineage(db: sa.Connection, conversation: Conversation) -> list[StoredRange]:
    """Where a conversation's messages are, oldest first."""
    stretches = [StoredRange(conversation.id, conversation.shared, conversation.length)]
    base = conversation.base_id
    while base:
        shared, below = db.execute(_BASE, {"conversation": base}).one()
        stretches.append(StoredRange(base, shared, stretches[-1].start))
        base = below
    return stretches[::-1]


def stored_ends(db: sa.Connection, histories: Sequence[Conversation]) -> dict[str, int]:
    """Each conversation that stores some of these histories, and up to which position."""
    stretches = [stretch for history in histories for stretch in lineage(db, history)]
    return {s.conversation: s.end for s in sorted(stretches, key=lambda stretch: stretch.end)}


def read_items(
    db: sa.Connection, conversation: Conversation, start: int = 0, end: int | None = None
) -> list[tuple[bytes, Item]]:
    """The messages at these positions, each after its link."""
    return [(row.link, _item(row)) for row in _rows(db, conversation, start, end)]


def read_span(db: sa.Connection, conversation: Conversation, start: int, end: int) -> list[Item]:
    return [_item(row) for row in _rows(db, conversation, max(0, start), end)]


def pick_items(db: sa.Connection, conversation: str, positions: Sequence[int]) -> dict[int, Item]:
    """Of the messages that this very conversation stored, those at these positions."""
    rows = db.execute(_PICKED, {"conversation": conversation, "positions": positions})
    return {row.position: _item(row) for row in rows}


def find_history(db: sa.Connection, link: bytes) -> Conversation | None:
    """The conversation that stored this link's message, cut short after it."""
    return next(iter(records(Conversation, db.execute(_UP_TO, {"link": link}))), None)


def history_of(db: sa.Connection, fold: FoldEntry) -> Conversation | None:
    """A fold's anchor. If its client has since changed that, what it sent last stands in."""
    if not (found := find_history(db, fold.anchor) or read_conversation(db, fold.conversation_id)):
        return None
    return replace(found, length=min(found.length, fold.length))


def _rows(
    db: sa.Connection, conversation: Conversation, start: int, end: int | None
) -> Iterator[Any]:
    end = conversation.length if end is None else end
    for stretch in lineage(db, conversation):
        if (first := max(start, stretch.start)) < (last := min(end, stretch.end)):
            values = {"conversation": stretch.conversation, "first": first, "last": last - 1}
            yield from db.execute(_RUN, values).all()  # far quicker than row by row


def _item(row: Any) -> Item:
    return read_item(DIALECTS[row.dialect], decompress(row.data))


def read_envelope(db: sa.Connection, conversation: Conversation) -> Request:
    """The latest request's fields, with only its leading instructions for entries."""
    query = sa.select(originals.c.data).where(originals.c.digest == conversation.envelope)
    body = decompress(db.execute(query).scalar_one())
    return Request.parse(body, DIALECTS[conversation.dialect], conversation.model)


def read_request(db: sa.Connection, conversation: Conversation) -> Request:
    """The conversation as its client last sent it."""
    request = read_envelope(db, conversation)
    history = _as_last_sent(db, conversation, range(conversation.length))
    request.entries = [*request.entries, *map(msgspec.Raw, history)]
    return request


def read_originals(db: sa.Connection, conversation: Conversation, positions: range) -> list[Item]:
    """Some of the messages of `read_request`, without the work of reading the rest."""
    dialect = DIALECTS[conversation.dialect]
    return [read_item(dialect, raw) for raw in _as_last_sent(db, conversation, positions)]


def _as_last_sent(db: sa.Connection, conversation: Conversation, span: range) -> Iterator[bytes]:
    for row in _rows(db, conversation, span.start, span.stop):
        yield translated(
            decompress(row.data), DIALECTS[row.dialect], DIALECTS[conversation.dialect]
        )


def is_served(db: sa.Connection, id: str) -> bool:
    """Whether a client has sent this conversation, so that it is not only a file's."""
    sent = sa.exists().where(conversations.c.id == id, conversations.c.upstream != "")
    answered = sa.exists().where(calls.c.conversation_id == id, calls.c.purpose == "reply")
    return bool(db.scalar(sa.select(sent | answered)))
