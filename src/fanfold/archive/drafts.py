"""What an agent's turn has reached between two saved messages, so that a crash doesn't lose it."""

import msgspec
import sqlalchemy as sa

from fanfold.archive.activity import save_calls
from fanfold.archive.records import Call
from fanfold.archive.statements import has_table, records, upsert
from fanfold.archive.tables import Number, Text, conversations

metadata = sa.MetaData()

drafts = sa.Table(
    "drafts",
    metadata,
    sa.Column(
        "conversation_id",
        Text,
        sa.ForeignKey(conversations.c.id, ondelete="CASCADE"),
        primary_key=True,
    ),
    sa.Column("position", Number, nullable=False),
    sa.Column("text", Text, nullable=False),
    sa.Column("silent", sa.Boolean, nullable=False),
    sa.Column("unapproved", sa.Boolean, nullable=False),
    sa.Column("call", Text),
)


class Draft(msgspec.Struct, frozen=True):
    """The unsaved part of a turn. It holds only while the history has `position` messages."""

    position: int
    text: str = ""  # of the reply so far
    silent: bool = False  # the provider has sent nothing for a long time
    unapproved: bool = False  # the first open tool call waits for approval, so it has not run
    call: str | None = None  # the model's call so far, as a `Call` in JSON, to book after a crash


def save_draft(db: sa.Connection, conversation: str, draft: Draft | None) -> None:
    """Replaces a conversation's draft, or with None removes it."""
    if not draft:
        db.execute(drafts.delete().filter_by(conversation_id=conversation))
    elif db.scalar(sa.select(conversations.c.id).filter_by(id=conversation)):  # unless deleted
        row = {"conversation_id": conversation, **msgspec.structs.asdict(draft)}
        upsert(db, drafts, [row], replacing=Draft.__struct_fields__)


def book_call(db: sa.Connection, conversation: str, call: str) -> None:
    """Books the call that a crash left in a draft. Doing it twice changes nothing."""
    taken = drafts.update().filter_by(conversation_id=conversation, call=call).values(call=None)
    if db.execute(taken).rowcount:
        save_calls(db, conversation, [msgspec.json.decode(call, type=Call)])


def read_draft(db: sa.Connection, conversation: str) -> Draft | None:
    """Returns a conversation's draft, unless a later message has outdated it."""
    if not has_table(db, drafts):
        return None
    query = drafts.select().filter_by(conversation_id=conversation).join(conversations)
    current = query.where(drafts.c.position == conversations.c.length)
    return next(iter(records(Draft, db.execute(current))), None)
