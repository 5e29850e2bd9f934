"""Calls, events, and what has been learned about upstreams."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from fanfold.archive import tables
from fanfold.archive.database import insert, records
from fanfold.archive.records import Call, Route
from fanfold.archive.tallies import add_to_tallies
from fanfold.events import Event

_EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def save_calls(db: sa.Connection, conversation: str | None, calls: Sequence[Call]) -> None:
    if calls:
        rows = [{**asdict(call), "conversation_id": conversation} for call in calls]
        db.execute(tables.calls.insert(), rows)
        add_to_tallies(db, conversation, calls)


def read_calls(db: sa.Connection, owner: str, conversation: str | None = None) -> list[Call]:
    query = tables.calls.select().where(tables.calls.c.owner == owner)
    if conversation:
        query = query.where(tables.calls.c.conversation_id == conversation)
    return records(Call, db.execute(query.order_by(tables.calls.c.id)))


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


def save_route(db: sa.Connection, route: Route) -> None:
    row = asdict(route)
    key = list(tables.routes.primary_key)
    db.execute(
        insert(db, tables.routes).values(row).on_conflict_do_update(index_elements=key, set_=row)
    )


def read_route(db: sa.Connection, owner: str, upstream: str, model: str) -> Route | None:
    query = tables.routes.select().filter_by(owner=owner, upstream=upstream, model=model)
    return next(iter(records(Route, db.execute(query))), None)
