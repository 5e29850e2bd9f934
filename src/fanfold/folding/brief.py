"""What the engine asks of a fold."""

import msgspec


class Narrative(msgspec.Struct, frozen=True):
    text: str
    covers: int  # how many messages of the history it was written from
    edited: bool = False  # a person wrote or changed it
    own: str = ""  # the sentences that a person wrote, which later narratives keep


class Brief(msgspec.Struct, frozen=True, kw_only=True):
    cut: int  # the fold stands for the messages before this position; the rest is the tail
    room: int  # the most tokens that the fold may take
    spare: int = 0  # further tokens that only pins and the user's words may take
    floor: int = 0  # messages before this position were truncated or cleared, and stay out
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None
    handle: str | None = None  # None if the originals are not archived: then there are no refs
    recall_tool: str | None = None  # the name under which the request offers recall
    clipped: frozenset[int] = frozenset()  # tail positions whose results go out shortened
