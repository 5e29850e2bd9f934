"""What goes into the archive and comes out of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec

from fanfold.dialects.headers import Session
from fanfold.items import Item

NoteKind = Literal["pin", "unpin", "compact", "undo", "narrative", "edited"]
Purpose = Literal["reply", "summary"]
Packed = tuple[bytes, str, bytes]  # an original as it is stored: its digest, dialect and data


class Gauge(msgspec.Struct, frozen=True):
    tokens: int
    window: int
    due: int  # where the next fold is; 0 if none is made before the window is full


class Filing(msgspec.Struct, frozen=True, kw_only=True):
    """A history, as one request had it."""

    owner: str
    items: Sequence[Item]
    links: Sequence[bytes]
    earlier_links: Callable[[int], list[bytes]]  # a message's links before it gained blocks
    envelope: bytes  # the request with only its instructions for a history
    title: Callable[[], str]
    dialect: str
    model: str
    upstream: str
    gauge: Gauge
    at: float
    session: Session = Session()
    follows_compaction: Callable[[], bool] = lambda: False
    packed: Mapping[int, Packed] = {}  # by position, any that were made beforehand


class Conversation(msgspec.Struct, frozen=True):
    id: str
    owner: str
    parent_id: str | None
    relation: Literal["fork", "subagent", "compacted"] | None
    shared: int
    length: int
    head: bytes
    envelope: bytes
    session: str | None
    title: str
    dialect: str
    model: str
    upstream: str
    tokens: int
    window: int
    due: int
    created: float
    updated: float
    indexed: int = 0
    base_id: str | None = None


class Note(msgspec.Struct, frozen=True):
    """It applies to every history that starts with its anchor."""

    id: int
    anchor: bytes
    length: int
    kind: NoteKind
    text: str


class FoldEntry(msgspec.Struct, frozen=True):
    handle: str
    conversation_id: str
    anchor: bytes
    length: int
    number: int
    created: float


class Call(msgspec.Struct, frozen=True, kw_only=True):
    owner: str
    conversation_id: str | None = None
    at: float
    model: str
    purpose: Purpose = "reply"
    local: bool = False
    subscription: bool = False
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_long: int
    tokens: int  # the size of the view
    unfolded: int = 0  # what it would have been with no fold
    window: int = 0
    due: int = 0
    fold: int = 0  # the number of the fold in force
    input_cost: float | None = None
    cache_read_cost: float | None = None
    cache_write_cost: float | None = None
    output_cost: float | None = None
    baseline: int = 0  # the prompt tokens of a client that compacts by itself
    baseline_cost: float | None = None


class Route(msgspec.Struct):
    """What has been learned about one model behind one upstream, for one owner."""

    owner: str
    upstream: str
    model: str
    scale: float  # the provider's tokens for each o200k token
    accepted: int = 0  # the largest request that it took
    limit: int | None = None  # from an overflow error
    learned: float = 0.0


class Deleted(msgspec.Struct, frozen=True):
    conversations: list[str]
    sharing: list[str]  # other conversations that still hold some of the same messages
