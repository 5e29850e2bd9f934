"""Folds, and the notes that wait for the next one."""

import time
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import sqlalchemy as sa

from fanfold.archive.compression import compress, decompress
from fanfold.archive.conversations import find_history, lineage, read_conversation
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation, FoldEntry, Note, NoteKind
from fanfold.archive.statements import batches, insert, lock_owners, records
from fanfold.archive.tables import conversations, folds, messages, notes
from fanfold.folding.types import Fold

_ANCHORS: sa.BindParameter[bytes] = sa.bindparam("anchors", expanding=True)
_ENTRIES = sa.select(*(folds.c[name] for name in FoldEntry.__struct_fields__))
_FOLDS_FOR = _ENTRIES.where(
    folds.c.anchor.in_(_ANCHORS) | (folds.c.conversation_id == sa.bindparam("conversation")),
    folds.c.length >= sa.bindparam("length"),
)
_NOTES_FOR = notes.select().where(
    notes.c.anchor.in_(_ANCHORS) | (notes.c.conversation_id == sa.bindparam("conversation")),
    notes.c.id > sa.bindparam("after"),
)


def save_fold(db: sa.Connection, conversation: str, fold: Fold) -> Fold:
    """Commit a fold. If another server was first with this history, its fold is the one to send."""
    row = {
        "handle": fold.handle,
        "conversation_id": conversation,
        "anchor": fold.anchor,
        "length": fold.length,
        "number": fold.number,
        "data": compress(msgspec.json.encode(fold)),
        "created": time.time(),
    }
    attempt = insert(db, folds).on_conflict_do_nothing().returning(folds.c.handle)
    if db.scalar(attempt, row):
        return fold
    same = (folds.c.anchor == fold.anchor, folds.c.number == fold.number)
    return _decoded(db.execute(sa.select(folds.c.data).where(*same)).scalar_one())


def last_number(db: sa.Connection, anchor: bytes) -> int:
    """The number of the newest fold at an anchor, or 0."""
    return db.scalar(sa.select(sa.func.max(folds.c.number)).where(folds.c.anchor == anchor)) or 0


def read_fold(db: sa.Connection, handle: str) -> Fold | None:
    data = db.scalar(sa.select(folds.c.data).where(folds.c.handle == handle))
    return _decoded(data) if data else None


def find_fold(db: sa.Connection, handle: str) -> FoldEntry | None:
    return next(
        iter(records(FoldEntry, db.execute(_ENTRIES.where(folds.c.handle == handle)))), None
    )


def list_folds(db: sa.Connection, conversation: Conversation) -> list[FoldEntry]:
    """A conversation's folds, those that it inherited included, oldest first."""
    query = _ENTRIES.order_by(folds.c.created)
    return [
        entry
        for stretch in lineage(db, conversation)
        for entry in records(
            FoldEntry, db.execute(query.where(folds.c.conversation_id == stretch.conversation))
        )
        if entry.length <= stretch.end or stretch.conversation == conversation.id
    ]


def look_up_own(
    db: sa.Connection, conversation: str, fold: Fold | None
) -> tuple[Fold | None, list[Note]]:
    """A conversation's newest fold, given the one last known, and the notes since that."""
    own = sa.select(folds.c.handle).filter_by(conversation_id=conversation)
    newer = own.where(folds.c.number > (fold.number if fold else 0))
    if handle := db.scalar(newer.order_by(folds.c.number.desc(), folds.c.created).limit(1)):
        fold = read_fold(db, handle)
    values = {"anchors": [], "conversation": conversation, "after": fold.last_note if fold else 0}
    return fold, records(Note, db.execute(_NOTES_FOR, values))


def look_up(
    db: sa.Connection, anchors: Sequence[bytes], conversation: str | None, fold: Fold | None
) -> tuple[list[FoldEntry], list[Note]]:
    """The folds and notes, from `fold` on, that are at these anchors or in this conversation."""
    since = {"length": fold.length if fold else 0, "after": fold.last_note if fold else 0}
    found: tuple[list[FoldEntry], list[Note]] = [], []
    for batch in batches(anchors):
        values = {"anchors": batch, "conversation": conversation, **since}
        found[0].extend(FoldEntry(*row) for row in db.execute(_FOLDS_FOR, values))
        found[1].extend(records(Note, db.execute(_NOTES_FOR, values)))
    return found


def inherited_fold(db: sa.Connection, conversation: str) -> Fold | None:
    """The newest fold of a stored history, which may be that of a conversation that it forked."""
    found = read_conversation(db, conversation)
    entries = reversed(list_folds(db, found) if found else [])
    entry = next((entry for entry in entries if find_history(db, entry.anchor)), None)
    return read_fold(db, entry.handle) if entry else None


def nothing_new(
    archive: Archive, anchors: Sequence[bytes], conversation: str | None, fold: Fold | None
) -> bool:
    """Whether it shows at a glance that `look_up` would find `fold` and nothing else."""
    since = (fold.handle, fold.length, fold.last_note) if fold else ("", 0, 0)
    return archive.finds_nothing(_news(len(anchors)), [conversation, *since, *anchors])


@lru_cache(maxsize=128)
def _news(anchors: int) -> str:
    """With IN, SQLite would first build an index of the anchors."""
    rows = ", ".join(f"(?{number + 5})" for number in range(anchors))
    newer = {"folds": "handle != ?2 AND length >= ?3", "notes": "+id > ?4"}
    deleted = "SELECT 1 WHERE ?2 != '' AND NOT EXISTS (SELECT 1 FROM folds WHERE handle = ?2)"
    return deleted + "".join(
        f" UNION ALL SELECT 1 FROM {table} WHERE conversation_id = ?1 AND {test} UNION ALL "
        f"SELECT 1 FROM (VALUES {rows}) CROSS JOIN {table} ON anchor = column1 AND {test}"
        for table, test in newer.items()
    )


def save_note(
    db: sa.Connection, conversation: str, anchor: bytes, length: int, kind: NoteKind, text: str
) -> Note:
    # A fold skips the notes up to an id, so their ids must be committed in order.
    owner = sa.select(conversations.c.owner).where(conversations.c.id == conversation)
    lock_owners(db, db.scalars(owner))
    row = {"anchor": anchor, "length": length, "kind": kind, "text": text, "created": time.time()}
    saved = db.execute(
        notes.insert().returning(notes.c.id), {"conversation_id": conversation, **row}
    )
    return Note(saved.scalar_one(), anchor, length, kind, text)


def save_recalled(
    db: sa.Connection, conversation: str, anchor: bytes, length: int, text: str, fold: Fold
) -> Note:
    """Commits a recalled block. If another server was first under this fold, its is the one."""
    lock_owners(db, db.scalars(sa.select(conversations.c.owner).filter_by(id=conversation)))
    values = {"anchors": [anchor], "conversation": None, "after": fold.last_note}
    rivals = (n for n in records(Note, db.execute(_NOTES_FOR, values)) if n.kind == "recalled")
    return next(rivals, None) or save_note(db, conversation, anchor, length, "recalled", text)


def list_recalled(db: sa.Connection, conversation: str, start: int, end: int) -> dict[int, str]:
    """What was last recalled for each message from `start` to `end`, by its position."""
    query = (
        sa.select(messages.c.position, notes.c.text)
        .join(messages, messages.c.link == notes.c.anchor)
        .where(notes.c.conversation_id == conversation, notes.c.kind == "recalled")
        .where(notes.c.length.between(start + 1, end))
    )
    return {row.position: row.text for row in db.execute(query.order_by(notes.c.id))}


def _decoded(data: bytes) -> Fold:
    return msgspec.json.decode(decompress(data), type=Fold)
