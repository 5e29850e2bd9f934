"""What goes into the archive and comes out of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec

from fanfold.dialects.headers import Session
from fanfold.items import Item

NoteKind = Literal["pin", "unpin", "compact", "undo", "resume", "narrative", "edited", "recalled"]
Purpose = Literal["reply", "summary", "estimate"]  # the last is a reply that had no final usage
Packed = tuple[bytes, str, bytes]  # an original as it is stored: its digest, dialect and data


class Gauge(msgspec.Struct, frozen=True):
    tokens: int
    window: int
    due: int  # where the next fold is; 0 if none is made before the window is full


class Rewrites(msgspec.Struct, frozen=True):
    """How a client has lately changed messages that it had sent before."""

    depths: tuple[int, ...]  # how many messages back each rewrite reached
    length: int  # of the history at the last one
    interval: int  # messages between the last two


class Identity(msgspec.Struct, frozen=True):
    """What tells a conversation from others with the same words."""

    root: bytes  # of its hash chain: its first caller
    caller: bytes  # the latest
    began: int  # the messages from here on came after its first request
    rewrites: Rewrites | None = None


class HistoryRecord(msgspec.Struct, frozen=True, kw_only=True):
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
    summarised: Callable[[Sequence[Item]], object] = lambda _: False  # they open with a summary
    identity: Identity | None = None
    end_key: bytes = b""  # by which a later history finds it, if the chain doesn't
    revises: tuple[str, bytes] | None = None  # the id and head of a conversation to rewrite
    earlier_keys: Callable[[], list[bytes]] = list  # the end keys that it may go on from
    side_call: bool | None = False  # None: it is one if its session has a conversation already
    new_id: str | None = None  # for the conversation that it starts, if that is still free
    packed: Mapping[int, Packed] = {}  # by position, any that were made beforehand
    arrivals: Sequence[tuple[int, int]] = ()  # the lengths by which it grew, each with its time


class Conversation(msgspec.Struct, frozen=True):
    id: str
    owner: str
    parent_id: str | None
    relation: Literal["fork", "subagent", "compacted", "removed"] | None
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


class ModelLimits(msgspec.Struct):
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
