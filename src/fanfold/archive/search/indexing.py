"""Keeps the stored segments up with the messages. Storing never waits for it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from fanfold.archive.compression import compress, decompress
from fanfold.archive.conversations import read_items
from fanfold.archive.database import Archive
from fanfold.archive.records import Conversation
from fanfold.archive.search.bloom import make_bloom_filter
from fanfold.archive.search.segments import MAX_MESSAGES, Segment, SegmentBuilder, segment_builders
from fanfold.archive.statements import lock_owners, records
from fanfold.archive.tables import BEHIND, conversations, messages, segments
from fanfold.errors import ArchiveError
from fanfold.items import Item

_LOOK_BACK = 40  # messages, for the calls that a segment's first results answer
_MAX_OPEN = 6  # small segments at a conversation's end, before they are made one
_SEGMENT = msgspec.msgpack.Decoder(Segment)

_ID = sa.bindparam("conversation", type_=conversations.c.id.type)
_IF_BEHIND = conversations.select().where(BEHIND, conversations.c.id == _ID)
_LAST_SEGMENTS = (
    sa.select(segments.c.start, segments.c.full)
    .where(segments.c.conversation_id == _ID)
    .order_by(segments.c.start.desc())
    .limit(_MAX_OPEN)
)
_ADVANCE_IF_UNCHANGED = (
    conversations.update()
    .where(
        conversations.c.id == _ID,
        conversations.c.indexed == sa.bindparam("follows"),
        conversations.c.shared == sa.bindparam("inherited"),
        sa.exists().where(
            messages.c.link == sa.bindparam("link"), messages.c.conversation_id == _ID
        ),
    )
    .values(indexed=sa.bindparam("end"))
)
_DROP_FROM = segments.delete().where(
    segments.c.conversation_id == _ID, segments.c.start >= sa.bindparam("first")
)


class _PendingSegment(NamedTuple):
    builder: SegmentBuilder
    segment: Segment
    link: bytes  # of its last message
    follows: int  # how far the stored index must reach for this to fit on


def catch_up(archive: Archive, stop: Callable[[], bool] = bool) -> bool:
    """Index what is new, a segment at a time. False if `stop` ended it early."""
    for conversation in _behind(archive, sa.true()):
        for pending in _missing(archive, conversation):
            if stop():
                return False
            if not _save(archive, conversation, pending):
                break
    return True


def index_now(archive: Archive, which: sa.ColumnElement[bool]) -> list[tuple[str, Segment]]:
    """Index these conversations for a search, and return the segments that couldn't be stored."""
    left, writable = [], True
    for conversation in _behind(archive, which):
        for pending in _missing(archive, conversation):
            try:
                if writable and _save(archive, conversation, pending):
                    continue
            except ArchiveError:  # a full disk or a lock doesn't stop a search
                writable = False
            left.append((conversation.id, pending.segment))
    return left


def count_unindexed(db: sa.Connection, owner: str) -> int:
    """How many of an owner's messages a search would have to index first."""
    behind = sa.func.sum(conversations.c.length - conversations.c.indexed)
    return int(db.scalar(sa.select(behind).where(BEHIND, conversations.c.owner == owner)) or 0)


def decode_segment(data: bytes) -> Segment:
    return _SEGMENT.decode(decompress(data))


def _behind(archive: Archive, which: sa.ColumnElement[bool]) -> Iterator[Conversation]:
    """Each is read when its turn comes, since another program may be indexing too."""
    with archive.reading() as db:
        ids = db.scalars(sa.select(conversations.c.id).where(BEHIND, which)).all()
    for id in ids:
        with archive.reading() as db:
            found = records(Conversation, db.execute(_IF_BEHIND, {"conversation": id}))
        yield from found


def _missing(archive: Archive, conversation: Conversation) -> Iterator[_PendingSegment]:
    follows = start = conversation.indexed
    with archive.reading() as db:
        last = db.execute(_LAST_SEGMENTS, {"conversation": conversation.id}).all()
    if len(last) == _MAX_OPEN and not any(row.full for row in last):
        start = last[-1].start
    first = max(0, start - _LOOK_BACK)
    links: list[bytes] = []

    def items() -> Iterator[Item]:
        for at in range(first, conversation.length, MAX_MESSAGES):
            end = min(at + MAX_MESSAGES, conversation.length)
            with archive.reading() as db:
                stored = read_items(db, conversation, at, end)
            for link, item in stored:
                links.append(link)
                yield item
            if len(stored) < end - at:  # deleted meanwhile
                return

    for builder in segment_builders(items(), first, start):
        yield _PendingSegment(builder, builder.finish(), links[-1], follows)
        follows = first + len(links)


def _save(archive: Archive, conversation: Conversation, pending: _PendingSegment) -> bool:
    """False if the messages were indexed, changed or deleted since they were read."""
    builder, segment, link, follows = pending
    row = {
        "conversation_id": conversation.id,
        "owner": conversation.owner,
        "start": segment.start,
        "end": segment.end,
        "full": builder.full,
        "sieve": make_bloom_filter(segment, builder.pairs),
        "data": compress(msgspec.msgpack.encode(segment)),
    }
    own = {"conversation": conversation.id}
    read = {"follows": follows, "inherited": conversation.shared, "link": link, "end": segment.end}
    with archive.writing() as db:
        lock_owners(db, [conversation.owner])
        if not db.execute(_ADVANCE_IF_UNCHANGED, own | read).rowcount:
            return False
        db.execute(_DROP_FROM, {**own, "first": segment.start})
        db.execute(segments.insert(), row)
    return True
