"""The schema. A change to it needs a new `VERSION` and a migration from the last."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    event,
)

_ESCAPE = "\uffff"  # reserved by Unicode for a program's own use


class _WithNul(sa.TypeDecorator[str]):
    """PostgreSQL refuses NUL in text, so there it is stored escaped."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)


Text = sa.Text().with_variant(_WithNul(), "postgresql")
Number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


VERSION = 2

_TALLIED = ("input", "cache_read", "cache_write", "output", "baseline")

metadata = MetaData()


def _serial() -> Column[int]:
    return Column("id", Number, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _conversation(**options: Any) -> Column[str]:
    return Column("conversation_id", Text, ForeignKey("conversations.id"), **options)


schema = Table("schema", metadata, _required("version", Number))

# Each distinct message of an owner, once: its exact JSON, compressed with zstd.
originals = Table(
    "originals",
    metadata,
    _serial(),
    _required("digest", LargeBinary, unique=True),
    _required("dialect", Text),
    _required("data", LargeBinary),
)

# One branch of history. Its first `shared` messages are stored by its base, which
# is its parent, or else any conversation that opened alike.
conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    _required("owner", Text),
    Column("parent_id", Text, index=True),
    Column("relation", Text),  # to the parent: fork, subagent or compacted
    Column("base_id", Text, index=True),
    _required("shared", Number),
    _required("length", Number),
    _required("head", LargeBinary),  # the link of its last message
    _required("envelope", LargeBinary, index=True),  # the original that holds the other fields
    Column("session", Text, index=True),  # a hash of the client's session id
    _required("title", Text),
    _required("dialect", Text),
    _required("model", Text),
    _required("upstream", Text),
    _required("tokens", Number),  # of the latest view, like the next two
    _required("window", Number),
    _required("due", Number),
    _required("created", Double),
    _required("updated", Double),
    _required("indexed", Number),  # its segments end at this position
    Index("ix_conversations_recent", "owner", "updated"),
)
BEHIND = conversations.c.indexed < conversations.c.length
# As an `Index`, it would have every command import SQLAlchemy's PostgreSQL dialect.
_BY_BEHIND = (
    'CREATE INDEX ix_conversations_behind ON conversations (owner) WHERE "indexed" < length'
)
event.listen(conversations, "after_create", lambda _, db, **__: db.exec_driver_sql(_BY_BEHIND))

# A link is a hash of the owner and of the whole history up to and including this message.
messages = Table(
    "messages",
    metadata,
    _serial(),
    _conversation(nullable=False),
    _required("position", Number),
    _required("link", LargeBinary, unique=True),
    _required("digest", LargeBinary, index=True),
    Column("at", Number),  # when it was said; null if it came with a whole history
    UniqueConstraint("conversation_id", "position"),
    sqlite_autoincrement=True,
)

# The search index of a run of one conversation's messages. See `search/`.
segments = Table(
    "segments",
    metadata,
    _serial(),
    _conversation(nullable=False),
    _required("owner", Text, index=True),
    _required("start", Number),
    _required("end", Number),
    _required("full", Boolean),
    _required("sieve", LargeBinary),  # before `data`, so that SQLite can read it alone
    _required("data", LargeBinary),
    UniqueConstraint("conversation_id", "start"),
    sqlite_autoincrement=True,
)

folds = Table(
    "folds",
    metadata,
    Column("handle", Text, primary_key=True),
    _conversation(nullable=False, index=True),
    _required("anchor", LargeBinary),
    _required("length", Number),
    _required("number", Number),
    _required("data", LargeBinary),  # the whole record, as compressed JSON
    _required("created", Double),
    UniqueConstraint("anchor", "number"),  # of two servers that fold at once, one wins
)

# What the next fold has to take into account: pins, narratives, and requests to compact or undo.
notes = Table(
    "notes",
    metadata,
    _serial(),
    _conversation(nullable=False, index=True),
    _required("anchor", LargeBinary, index=True),
    _required("length", Number),
    _required("kind", Text),
    _required("text", Text),
    _required("created", Double),
    sqlite_autoincrement=True,  # a fold remembers the last id that it saw
)

events = Table(
    "events",
    metadata,
    _serial(),
    _conversation(nullable=False, index=True),
    _required("data", Text),
    sqlite_autoincrement=True,
)

calls = Table(
    "calls",
    metadata,
    _serial(),
    _required("owner", Text),
    _conversation(index=True),  # null where the provider holds the history
    _required("at", Double),
    _required("model", Text),
    _required("purpose", Text),
    _required("local", Boolean),
    _required("subscription", Boolean),
    *(
        _required(name, Number)
        for name in ("input", "output", "cache_read", "cache_write", "cache_write_long")
    ),
    *(_required(name, Number) for name in ("tokens", "unfolded", "window", "due", "fold")),
    _required("baseline", Number),
    # Dollars, at the prices of the day; null where the price is unknown.
    *(Column(f"{kind}_cost", Double) for kind in ("input", "cache_read", "cache_write", "output")),
    Column("baseline_cost", Double),
    Index("ix_calls_recent", "owner", "at"),
)

# Sums of calls for each half hour. The conversation is "" where the provider holds the history.
tallies = Table(
    "tallies",
    metadata,
    *(Column(n, Text, primary_key=True) for n in ("conversation_id", "owner", "model", "purpose")),
    *(Column(name, Boolean, primary_key=True) for name in ("local", "subscription")),
    Column("at", Number, primary_key=True),
    *(_required(name, Number) for name in ("calls", "priced", *_TALLIED)),
    *(_required(f"{name}_cost", Double) for name in _TALLIED),
    Index("ix_tallies_recent", "owner", "at"),
)

# What has been learned about one model behind one upstream.
routes = Table(
    "routes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("upstream", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    _required("scale", Double),
    _required("accepted", Number),
    Column("limit", Number),
    _required("learned", Double),
)
