"""Keeps the stored segments up with the messages. Filing never waits for it."""

import contextlib
from collections.abc import Callable, Iterator

import msgspec
import sqlalchemy as sa

from fanfold.archive.conversations import read_items
from fanfold.archive.database import Archive, compress, decompress, lock_owners, records
from fanfold.archive.records import Conversation
from fanfold.archive.search.segments import MOST_MESSAGES, Draft, Segment, drafts
from fanfold.archive.search.sieves import make_sieve
from fanfold.archive.tables import BEHIND, conversations, messages, segments
from fanfold.errors import ArchiveError
from fanfold.items import Item

_LOOK_BACK = 40  # messages, for the calls that a segment's first results answer
_MOST_OPEN = 6  # small segments at a conversation's end, before they are made one
_SEGMENT = msgspec.msgpack.Decoder(Segment)


def catch_up(archive: Archive, owner: str | None = None, stop: Callable[[], bool] = bool) -> bool:
    """Index what is new, a segment at a time. False if `stop` ended it early."""
    with archive.reading() as db:
        waiting = behind(db, conversations.c.owner == owner if owner else sa.true())
    for conversation in waiting:
        for draft, link, follows in _missing(archive, conversation):
            if stop():
                return False
            _save(archive, conversation, draft, draft.finish(), link, follows)
    return True


def unsaved(archive: Archive, which: sa.ColumnElement[bool]) -> list[tuple[str, Segment]]:
    """Index these conversations for a search, and return what couldn't be stored."""
    with archive.reading() as db:
        waiting = behind(db, which)
    left, writable = [], True
    for conversation in waiting:
        for draft, link, follows in _missing(archive, conversation):
            segment, saved = draft.finish(), False
            if writable:
                writable = False
                with contextlib.suppress(ArchiveError):  # a full disk doesn't stop a search
                    saved = _save(archive, conversation, draft, segment, link, follows)
                    writable = True
            if not saved:
                left.append((conversation.id, segment))
    return left


def behind(db: sa.Connection, which: sa.ColumnElement[bool]) -> list[Conversation]:
    return records(Conversation, db.execute(conversations.select().where(BEHIND, which)))


def unpack(data: bytes) -> Segment:
    return _SEGMENT.decode(decompress(data))


def _missing(archive: Archive, conversation: Conversation) -> Iterator[tuple[Draft, bytes, int]]:
    """Each with the link of its last message, and how far the index must be for it to fit on."""
    own = segments.c.conversation_id == conversation.id
    recent = sa.select(segments.c.start, segments.c.full).where(own).order_by(sa.desc("start"))
    follows = start = conversation.indexed
    with archive.reading() as db:
        last = db.execute(recent.limit(_MOST_OPEN)).all()
    if len(last) == _MOST_OPEN and not any(row.full for row in last):
        start = last[-1].start
    first = max(0, start - _LOOK_BACK)
    links: list[bytes] = []

    def items() -> Iterator[Item]:
        for at in range(first, conversation.length, MOST_MESSAGES):
            end = min(at + MOST_MESSAGES, conversation.length)
            with archive.reading() as db:
                stored = read_items(db, conversation, at, end)
            for link, item in stored:
                links.append(link)
                yield item
            if len(stored) < end - at:  # deleted meanwhile
                return

    for draft in drafts(items(), first, start):
        yield draft, links[-1], follows
        follows = first + len(links)


def _save(
    archive: Archive,
    conversation: Conversation,
    draft: Draft,
    segment: Segment,
    link: bytes,
    follows: int,
) -> bool:
    """False if the messages were indexed, changed or deleted since they were read."""
    row = {
        "conversation_id": conversation.id,
        "owner": conversation.owner,
        "start": segment.start,
        "end": segment.end,
        "full": draft.full,
        "sieve": make_sieve(segment, draft.pairs),
        "data": compress(msgspec.msgpack.encode(segment)),
    }
    unchanged = conversations.update().where(
        conversations.c.id == conversation.id,
        conversations.c.indexed == follows,
        sa.exists().where(messages.c.link == link, messages.c.conversation_id == conversation.id),
    )
    with archive.writing() as db:
        lock_owners(db, [conversation.owner])
        if not db.execute(unchanged.values(indexed=segment.end)).rowcount:
            return False
        own = segments.c.conversation_id == conversation.id
        db.execute(segments.delete().where(own, segments.c.start >= segment.start))
        db.execute(segments.insert(), row)
    return True
