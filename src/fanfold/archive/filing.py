"""Files a history in the tree of conversations: it extends a branch, or starts a new one."""

import bisect
import hashlib
import secrets
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from fanfold.archive.compression import compress
from fanfold.archive.erasure import drop_messages, drop_unused_originals
from fanfold.archive.records import Filing, Packed
from fanfold.archive.statements import batches, insert_plain, lock_owners, more_cache
from fanfold.archive.tables import conversations, messages, segments

_NEAR = 8  # most requests add fewer messages than this
MANY = 500  # messages
_DISTINCTIVE = 200  # bytes; shorter messages recur by chance

_BY_LINKS = (
    sa.select(messages.c.position, conversations)
    .join(conversations)
    .where(messages.c.link.in_(sa.bindparam("links", expanding=True)))
    .order_by(messages.c.position.desc())
    .limit(1)
)
_INSERT = conversations.insert()
_UPDATE = conversations.update().where(conversations.c.id == sa.bindparam("conversation"))


def file_history(db: sa.Connection, filing: Filing) -> str:
    """Store what is new in a history, and return the id of its conversation."""
    lock_owners(db, [filing.owner])
    last = _last_known(db, filing.links)
    known = last.position + 1 if last else 0
    if last and known == len(filing.links):
        if last.length == known:
            _move_head(db, last, filing)
        return str(last.id)

    branch = last if last and last.length == known else _grown(db, filing, known)
    if branch:
        _move_head(db, branch, filing)
    conversation = str(branch.id) if branch else _start(db, filing, last)
    new = range(known, len(filing.items))
    with more_cache(db) if len(new) > MANY else nullcontext():
        for positions in batches(new):
            _add_messages(db, conversation, filing, positions)
    return conversation


def packed_ahead(filing: Filing, new: Iterable[int]) -> Filing:
    """With its new messages compressed, so that what is left to do is the database's work."""
    return replace(filing, packed={at: _pack(filing, filing.items[at].raw) for at in new})


def stored_length(db: sa.Connection, links: Sequence[bytes]) -> int:
    """How much of a history has been filed, in whichever conversations."""
    last = _last_known(db, links)
    return int(last.position) + 1 if last else 0


def _newest_of(db: sa.Connection, links: Sequence[bytes]) -> sa.Row[Any] | None:
    return db.execute(_BY_LINKS, {"links": list(links)}).first() if links else None


def _last_known(db: sa.Connection, links: Sequence[bytes]) -> sa.Row[Any] | None:
    if row := _newest_of(db, links[-_NEAR:]):
        return row
    # Every prefix of a stored history is stored, so the known part can be found by halving.
    older = range(max(0, len(links) - _NEAR))
    known = bisect.bisect_left(older, True, key=lambda at: not _newest_of(db, [links[at]]))
    return _newest_of(db, [links[known - 1]]) if known else None


def _grown(db: sa.Connection, filing: Filing, position: int) -> sa.Row[Any] | None:
    """The branch whose last message has since gained a block. It makes way for the longer one."""
    row = _newest_of(db, filing.earlier_links(position))
    if not row or row.length != position + 1:
        return None
    drop_messages(db, (messages.c.conversation_id == row.id) & (messages.c.position == position))
    stale = segments.delete().where(segments.c.conversation_id == row.id, segments.c.end > position)
    if (start := db.scalar(stale.returning(segments.c.start))) is not None:
        db.execute(_UPDATE, {"conversation": row.id, "indexed": start})
    return row


def _latest(filing: Filing) -> dict[str, Any]:
    return {
        "length": len(filing.links),
        "head": filing.links[-1],
        "envelope": _digest(filing.owner, filing.envelope),
        "dialect": filing.dialect,
        "model": filing.model,
        "upstream": filing.upstream,
        "tokens": filing.gauge.tokens,
        "window": filing.gauge.window,
        "due": filing.gauge.due,
        "updated": filing.at,
    }


def _move_head(db: sa.Connection, branch: sa.Row[Any], filing: Filing) -> None:
    values = _latest(filing)
    db.execute(_UPDATE, {"conversation": branch.id, **values})
    if not branch.title:
        db.execute(_UPDATE, {"conversation": branch.id, "title": filing.title()})
    if values["envelope"] != branch.envelope:
        _store(db, [_pack(filing, filing.envelope)])
        drop_unused_originals(db, [branch.envelope])


def _start(db: sa.Connection, filing: Filing, last: sa.Row[Any] | None) -> str:
    shared = last.position + 1 if last else 0
    # Unrelated conversations open alike, with a greeting or a project's instructions.
    roles = [item.role for item in filing.items[:shared]]
    answered = "user" in roles and "assistant" in roles[roles.index("user") :]
    parent, relation = (last.id, "fork") if last and answered else (None, None)
    if spawner := _in_session(db, filing.owner, filing.session.parent):
        parent, relation = parent or spawner, "subagent"
    elif filing.follows_compaction() and (replaced := parent or _replaced(db, filing)):
        parent, relation = replaced, "compacted"
    _store(db, [_pack(filing, filing.envelope)])
    row = {
        "id": secrets.token_hex(6),
        "owner": filing.owner,
        "parent_id": parent,
        "relation": relation,
        "base_id": last.id if last else None,
        "shared": shared,
        "session": filing.session.own,
        "title": filing.title(),
        "created": filing.at,
        "indexed": shared,
    }
    db.execute(_INSERT, {**row, **_latest(filing)})
    return str(row["id"])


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


def _replaced(db: sa.Connection, filing: Filing) -> str | None:
    """The conversation that a client's own compaction took the place of."""
    if found := _in_session(db, filing.owner, filing.session.own):
        return found
    replies = (item for item in filing.items[:50] if item.role == "assistant")
    kept = [_digest(filing.owner, item.raw) for item in replies if len(item.raw) > _DISTINCTIVE]
    query = sa.select(messages.c.conversation_id).where(messages.c.digest.in_(kept))
    holder: str | None = db.scalar(query.order_by(messages.c.id.desc()).limit(1))
    return holder


def _add_messages(
    db: sa.Connection, conversation: str, filing: Filing, positions: Sequence[int]
) -> None:
    packed = [filing.packed.get(at) or _pack(filing, filing.items[at].raw) for at in positions]
    _store(db, packed)
    rows = [
        (conversation, at, filing.links[at], digest)
        for at, (digest, _, _) in zip(positions, packed, strict=True)
    ]
    insert_plain(db, "messages (conversation_id, position, link, digest)", rows)


def _pack(filing: Filing, raw: bytes) -> Packed:
    return _digest(filing.owner, raw), filing.dialect, compress(raw)


def _store(db: sa.Connection, packed: list[Packed]) -> None:
    insert_plain(db, "originals (digest, dialect, data)", packed, "ON CONFLICT DO NOTHING")


def _digest(owner: str, raw: bytes) -> bytes:
    return hashlib.sha256(b"%b\0%b" % (owner.encode(), raw)).digest()[:16]
