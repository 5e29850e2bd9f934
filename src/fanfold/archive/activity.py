"""Calls, events, and what has been learned about upstreams."""

from collections.abc import Iterable, Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from fanfold.archive import tables
from fanfold.archive.records import Call, ModelLimits
from fanfold.archive.statements import records, upsert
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

PERIOD = 1_800  # seconds; nearly every time zone starts its day on a half hour
TOKENS = ("input", "cache_read", "cache_write", "output")
SUMMED = (*TOKENS, "baseline", "baseline_cost", *(f"{kind}_cost" for kind in TOKENS))
_LABELS = ("owner", "model", "purpose", "local", "subscription")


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


def save_model_limits(db: sa.Connection, limits: Iterable[ModelLimits]) -> None:
    rows = {(each.owner, each.upstream, each.model): asdict(each) for each in limits}
    learned = ("scale", "accepted", "limit", "learned")
    upsert(db, tables.routes, list(rows.values()), replacing=learned)


def read_model_limits(
    db: sa.Connection, owner: str, upstream: str, model: str
) -> ModelLimits | None:
    query = tables.routes.select().filter_by(owner=owner, upstream=upstream, model=model)
    return next(iter(records(ModelLimits, db.execute(query))), None)


def add_to_tallies(db: sa.Connection, conversation: str | None, calls: Sequence[Call]) -> None:
    rows = [
        {
            "conversation_id": conversation or "",
            "at": int(call.at // PERIOD * PERIOD),
            "calls": 1,
            "priced": int(call.input_cost is not None),
            **{name: getattr(call, name) for name in _LABELS},
            **{name: getattr(call, name) or 0 for name in SUMMED},
        }
        for call in calls
    ]
    upsert(db, tables.tallies, rows, adding=("calls", "priced", *SUMMED))
