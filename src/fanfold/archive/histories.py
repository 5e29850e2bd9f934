"""Files a history in the tree of conversations: it extends or rewrites a branch, or starts one."""

import bisect
import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.compression import compress
from fanfold.archive.deletion import drop_messages, drop_unused_originals
from fanfold.archive.identities import ends_with, identities, save_identity
from fanfold.archive.records import HistoryRecord, Packed
from fanfold.archive.rewriting import detach_messages, drop_index
from fanfold.archive.statements import batches, has_table, insert_plain, lock_owners, more_cache
from fanfold.archive.tables import conversations, messages
from fanfold.dialects.headers import Session
from fanfold.items import Item

_NEAR = 8  # most requests add fewer messages than this
BULK_MESSAGES = 500  # messages
_MAX_HELD = 64
_DISTINCTIVE = 200  # bytes; shorter messages recur by chance
_GREETING = re.compile(
    r"\W{0,4}(?:hi|hello|hey|good \w{4,9}|hola|hallo|bonjour|ciao|olá|привет|你好|こんにちは)"
    r"(?: there)?\W{0,4}",
    re.IGNORECASE,
)

_BY_LINKS = (
    sa.select(messages.c.position, conversations)
    .join(conversations)
    .where(messages.c.link.in_(sa.bindparam("links", expanding=True)))
    .order_by(messages.c.position.desc())
    .limit(1)
)
_BY_ID = sa.select(conversations.c.id).filter_by(id=sa.bindparam("id"))
_INSERT = conversations.insert()
_UPDATE = conversations.update().where(conversations.c.id == sa.bindparam("conversation"))


def save_history(db: sa.Connection, history: HistoryRecord) -> str:
    """Store what is new in a history, and return the id of its conversation."""
    lock_owners(db, [history.owner])
    last = _last_known(db, history.links)
    known = last.position + 1 if last else 0
    if last and known == len(history.links):
        if last.length == known:
            _move_head(db, last, history)
        return str(last.id)

    replaced: list[bytes] = []
    branch = last if last and last.length == known else None
    revised = _revised(db, history, *history.revises) if history.revises else None
    # A rewritten history may well start with all of some short conversation.
    if revised and (not branch or known < revised.length) and not _builds_on(db, last, revised):
        branch, replaced = revised, _rewind(db, revised, last, history)
    if branch := branch or _grown(db, history, known):
        _move_head(db, branch, history)
    conversation = str(branch.id) if branch else _start(db, history, last)
    new = range(known, len(history.items))
    with more_cache(db) if len(new) > BULK_MESSAGES else nullcontext():
        for positions in batches(new):
            _add_messages(db, conversation, history, positions, known)
    drop_unused_originals(db, replaced)
    return conversation


def new_conversation_id() -> str:
    return secrets.token_hex(6)


def is_side_call(db: sa.Connection, history: HistoryRecord) -> bool:
    """Whether a history is no conversation, and so is not to be stored."""
    if history.side_call is None:
        return bool(_in_session(db, history.owner, history.session.own))
    return history.side_call


def is_answered(items: Sequence[Item]) -> bool:
    roles = [item.role for item in items]
    return "user" in roles and "assistant" in roles[roles.index("user") :]


def find_branch(
    db: sa.Connection, links: Sequence[bytes], earlier_links: Callable[[int], list[bytes]]
) -> tuple[str | None, int, bool]:
    """Which conversation has most of a history, how much, and whether the history has all of it."""
    last = _last_known(db, links)
    known = last.position + 1 if last else 0
    grown = _newest_of(db, earlier_links(known)) if known < len(links) else None
    if grown and grown.length == known + 1:
        return grown.id, known + 1, True
    return last and last.id, known, bool(last and last.length == known)


def find_holders(db: sa.Connection, owner: str, items: Sequence[Item]) -> list[tuple[str, int]]:
    """Where these very messages were last stored: each conversation and position."""
    query = sa.select(messages.c.conversation_id, messages.c.position)
    held = query.where(messages.c.digest.in_([digest_of(owner, item.raw) for item in items]))
    rows = db.execute(held.order_by(messages.c.id.desc()).limit(_MAX_HELD))
    return [(conversation, position) for conversation, position in rows]


def find_compacted(
    db: sa.Connection, owner: str, session: Session, items: Sequence[Item]
) -> str | None:
    """The conversation that a client's own compaction took the place of."""
    if found := _in_session(db, owner, session.own):
        return found
    kept = [item for item in items[:50] if item.role == "assistant"]
    holders = find_holders(db, owner, [item for item in kept if len(item.raw) > _DISTINCTIVE])
    return holders[0][0] if holders else None


def precompressed(history: HistoryRecord, new: Iterable[int]) -> HistoryRecord:
    """With its new messages compressed, so that what is left to do is the database's work."""
    return replace(history, packed={at: _pack(history, history.items[at].raw) for at in new})


def stored_length(db: sa.Connection, links: Sequence[bytes]) -> int:
    """How much of a history has been filed, in whichever conversations."""
    last = _last_known(db, links)
    return int(last.position) + 1 if last else 0


def find_times(db: sa.Connection, links: Sequence[bytes]) -> dict[int, int]:
    """When the messages with these links were said, by their positions, as far as is known."""
    if not has_table(db, identities):  # the same migration adds the column
        return {}
    known = sa.select(messages.c.position, messages.c.at).where(messages.c.at.is_not(None))
    found = (db.execute(known.where(messages.c.link.in_(some))) for some in batches(links))
    return {position: at for rows in found for position, at in rows}


def _newest_of(db: sa.Connection, links: Sequence[bytes]) -> sa.Row[Any] | None:
    return db.execute(_BY_LINKS, {"links": list(links)}).first() if links else None


def _last_known(db: sa.Connection, links: Sequence[bytes]) -> sa.Row[Any] | None:
    if row := _newest_of(db, links[-_NEAR:]):
        return row
    # Every prefix of a stored history is stored, so the known part can be found by halving.
    older = range(max(0, len(links) - _NEAR))
    known = bisect.bisect_left(older, True, key=lambda at: not _newest_of(db, [links[at]]))
    return _newest_of(db, [links[known - 1]]) if known else None


def _grown(db: sa.Connection, history: HistoryRecord, position: int) -> sa.Row[Any] | None:
    """The branch whose last message has since gained a block. It makes way for the longer one."""
    row = _newest_of(db, history.earlier_links(position))
    if not row or row.length != position + 1:
        return None
    drop_messages(db, (messages.c.conversation_id == row.id) & (messages.c.position == position))
    drop_index(db, row.id, position)
    return row


def _revised(db: sa.Connection, history: HistoryRecord, id: str, head: bytes) -> sa.Row[Any] | None:
    """The conversation that this history rewrites, unless that has gone another way meanwhile."""
    row = db.execute(conversations.select().filter_by(id=id)).first()
    return row if row and (row.head == head or ends_with(db, id, history.earlier_keys())) else None


def _builds_on(db: sa.Connection, last: sa.Row[Any] | None, branch: sa.Row[Any]) -> bool:
    """Whether the history is closer to a conversation that keeps its opening in this branch."""
    base = last and last.base_id
    while base and base != branch.id:
        base = db.scalar(sa.select(conversations.c.base_id).filter_by(id=base))
    return bool(base)


def _rewind(
    db: sa.Connection, branch: sa.Row[Any], last: sa.Row[Any] | None, history: HistoryRecord
) -> list[bytes]:
    """Cut a conversation back to the stored start of its new history. Returns what it let go."""
    known = last.position + 1 if last else 0
    if last and last.id == branch.id:
        return detach_messages(db, branch, known, history)
    replaced = detach_messages(db, branch, 0, history)
    moved = {"base_id": last and last.id, "shared": known, "indexed": known}
    db.execute(_UPDATE, {"conversation": branch.id, **moved})
    return replaced


def _latest(history: HistoryRecord) -> dict[str, Any]:
    return {
        "length": len(history.links),
        "head": history.links[-1],
        "envelope": digest_of(history.owner, history.envelope),
        "dialect": history.dialect,
        "model": history.model,
        "upstream": history.upstream,
        "tokens": history.gauge.tokens,
        "window": history.gauge.window,
        "due": history.gauge.due,
        "updated": history.at,
    }


def _move_head(db: sa.Connection, branch: sa.Row[Any], history: HistoryRecord) -> None:
    values = _latest(history)
    if history.session.own:  # it may have begun in another, as before a client's /fork
        values["session"] = history.session.own
    db.execute(_UPDATE, {"conversation": branch.id, **values})
    if history.identity:
        save_identity(db, branch.id, history.identity, history.end_key)
    if not branch.title:
        db.execute(_UPDATE, {"conversation": branch.id, "title": history.title()})
    if values["envelope"] != branch.envelope:
        _store(db, [_pack(history, history.envelope)])
        drop_unused_originals(db, [branch.envelope])


def _start(db: sa.Connection, history: HistoryRecord, last: sa.Row[Any] | None) -> str:
    shared = last.position + 1 if last else 0
    # Unrelated conversations open alike, with a greeting or a project's instructions.
    answered = is_answered(history.items[:shared]) and not _is_greeting(history.items[:shared])
    parent, relation = (last.id, "fork") if last and answered else (None, None)
    if spawner := _in_session(db, history.owner, history.session.parent):
        parent, relation = parent or spawner, "subagent"
    elif last and history.summarised(history.items[:shared]):
        parent, relation = last.id, "fork"  # of what followed the same compaction
    elif history.summarised(history.items):
        parent = find_compacted(db, history.owner, history.session, history.items) or parent
        relation = parent and "compacted"
    _store(db, [_pack(history, history.envelope)])
    row = {
        "id": _free_id(db, history.new_id),
        "owner": history.owner,
        "parent_id": parent,
        "relation": relation,
        "base_id": last.id if last else None,
        "shared": shared,
        "session": history.session.own,
        "title": history.title(),
        "created": history.at,
        "indexed": shared,
    }
    db.execute(_INSERT, {**row, **_latest(history)})
    if history.identity:
        save_identity(db, str(row["id"]), history.identity, history.end_key)
    return str(row["id"])


def _free_id(db: sa.Connection, wanted: str | None) -> str:
    if wanted and not db.scalar(_BY_ID, {"id": wanted}):
        return wanted
    return new_conversation_id()


def _is_greeting(items: Sequence[Item]) -> bool:
    """Whether all that the user has said is "Hi", to which everybody gets the same reply."""
    said = (item for item in items if item.role != "assistant")
    first, more = next(said), next(said, None)
    return not more and bool(_GREETING.fullmatch(first.plain()))


def _in_session(db: sa.Connection, owner: str, session: str | None) -> str | None:
    if not session:
        return None
    # Calls for a title or a summary share the session, but have only a message or two.
    query = (
        sa.select(conversations.c.id)
        .where(conversations.c.owner == owner, conversations.c.session == session)
        .order_by((conversations.c.length > 2).desc(), conversations.c.updated.desc())
    )
    found: str | None = db.scalar(query.limit(1))
    return found


def _add_messages(
    db: sa.Connection,
    conversation: str,
    history: HistoryRecord,
    positions: Sequence[int],
    known: int,
) -> None:
    packed = [history.packed.get(at) or _pack(history, history.items[at].raw) for at in positions]
    _store(db, packed)
    columns = "conversation_id, position, link, digest"
    rows: list[tuple[object, ...]] = [
        (conversation, at, history.links[at], digest)
        for at, (digest, _, _) in zip(positions, packed, strict=True)
    ]
    if arrivals := history.arrivals:  # an import has none, and its archive may lack the column
        columns += ", at"
        rows = [
            (*row, _said_at(arrivals, at, known)) for at, row in zip(positions, rows, strict=True)
        ]
    insert_plain(db, f"messages ({columns})", rows)


def _said_at(arrivals: Sequence[tuple[int, int]], position: int, known: int) -> int | None:
    """When a message came, unless it came with so many that it may be much older."""
    if position < arrivals[0][0]:
        return arrivals[0][1] if arrivals[0][0] - known <= _NEAR else None
    return arrivals[bisect.bisect_right(arrivals, position, key=itemgetter(0))][1]


def _pack(history: HistoryRecord, raw: bytes) -> Packed:
    return digest_of(history.owner, raw), history.dialect, compress(raw)


def _store(db: sa.Connection, packed: list[Packed]) -> None:
    insert_plain(db, "originals (digest, dialect, data)", packed, "ON CONFLICT DO NOTHING")


def digest_of(owner: str, raw: bytes) -> bytes:
    return hashlib.sha256(b"%b\0%b" % (owner.encode(), raw)).digest()[:16]
