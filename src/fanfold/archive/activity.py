"""Calls, events, and what has been learned about upstreams."""

from collections.abc import Iterable, Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from fanfold.archive import tables
from fanfold.archive.records import Call, ModelLimits
from fanfold.archive.statements import records, upsert
from fanfold.archive.tallies import add_to_tallies
from fanfold.events import Event

_NEW_CALL = tables.calls.insert()
_REPLIES = (
    tables.calls.select()
    .filter_by(conversation_id=sa.bindparam("conversation"), purpose="reply")
    .order_by(tables.calls.c.id.desc())
    .limit(sa.bindparam("most"))
)
_BASE = sa.select(tables.conversations.c.base_id).filter_by(id=sa.bindparam("conversation"))
_EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def save_calls(db: sa.Connection, conversation: str | None, calls: Sequence[Call]) -> None:
    if calls:
        rows = [{**asdict(call), "conversation_id": conversation} for call in calls]
        db.execute(_NEW_CALL, rows)
        add_to_tallies(db, conversation, calls)


def read_calls(db: sa.Connection, owner: str, conversation: str | None = None) -> list[Call]:
    query = tables.calls.select().where(tables.calls.c.owner == owner)
    if conversation:
        query = query.where(tables.calls.c.conversation_id == conversation)
    return records(Call, db.execute(query.order_by(tables.calls.c.id)))


def latest_replies(db: sa.Connection, conversation: str, most: int) -> list[Call]:
    """Oldest first. A branch with no calls yet goes on from those of the one that it left."""
    found = records(Call, db.execute(_REPLIES, {"conversation": conversation, "most": most}))
    if not found and (base := db.scalar(_BASE, {"conversation": conversation})):
        found = records(Call, db.execute(_REPLIES, {"conversation": base, "most": most}))
    return found[::-1]


def save_events(db: sa.Connection, conversation: str, events: Sequence[Event]) -> None:
    if events:
        texts = (msgspec.json.encode(event).decode() for event in events)
        rows = [{"conversation_id": conversation, "data": text} for text in texts]
        db.execute(tables.events.insert(), rows)


def read_events(db: sa.Connection, conversation: str) -> list[Event]:
    events = tables.events
    query = sa.select(events.c.data).where(events.c.conversation_id == conversation)
    stored = map(_EVENT.decode, db.scalars(query.order_by(events.c.id)))
    return [msgspec.structs.replace(event, conversation=conversation) for event in stored]


def save_routes(db: sa.Connection, routes: Iterable[ModelLimits]) -> None:
    rows = {(route.owner, route.upstream, route.model): asdict(route) for route in routes}
    learned = ("scale", "accepted", "limit", "learned")
    upsert(db, tables.routes, list(rows.values()), replacing=learned)


def read_route(db: sa.Connection, owner: str, upstream: str, model: str) -> ModelLimits | None:
    query = tables.routes.select().filter_by(owner=owner, upstream=upstream, model=model)
    return next(iter(records(ModelLimits, db.execute(query))), None)
