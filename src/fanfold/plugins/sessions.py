"""Orders from inside a client. Each is for the conversation that its session is in, or for none."""

import sqlalchemy as sa

from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.phrases import short
from fanfold.status.reading import Query, read_latest
from fanfold.upstream import LOCAL_OWNER


def plain_sql(context: Context) -> Query:
    return lambda sql, values: context.read(lambda db: db.execute(sa.text(sql), values).all())


def conversation_of(context: Context, session: str) -> str:
    """The id of the conversation that a hashed session sent last."""
    if not (reading := read_latest(plain_sql(context), LOCAL_OWNER, session=session)):
        raise InputError("no request of this session has come through fanfold yet")
    return reading.id


def fold(context: Context, conversation: str, focus: str) -> str:
    if not (outcome := context.compact(conversation, focus)):
        return "No fold was made: it would free nothing."
    before, after = short(outcome.sizes.before), short(outcome.sizes.after)
    return f"Folded from {before} to about {after} tokens, from the next request on."


def pin(context: Context, conversation: str, text: str) -> str:
    """Pins a text or, with none, lists the pins."""
    if text.strip():
        context.pin(conversation, text)
        return "Pinned: every fold of this conversation will keep it word for word."
    pins = context.preview(conversation).pins
    return "\n".join(f"- {pin}" for pin in pins) or "Nothing is pinned."


def unpin(context: Context, conversation: str, text: str) -> str:
    return f'Unpinned "{context.unpin(conversation, text)}".'
