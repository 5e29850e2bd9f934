"""A fold: all that is needed to build the same view again. Once made, it never changes."""

import msgspec

from fanfold.folding.brief import Narrative


class Fold(msgspec.Struct, frozen=True, kw_only=True):
    handle: str  # unguessable; recall requires it
    anchor: bytes  # identifies the history of the request that first sent this fold
    length: int  # of that history
    number: int  # 1 for a conversation's first fold

    cut: int = 0
    text: str = ""  # empty if no message stands for what came before the cut
    state: tuple[bytes, ...] = ()  # settings from before the cut, as JSON messages
    carried: tuple[int, ...] = ()  # messages from before the cut that still go out whole
    clips: dict[int, dict[str, str]] = {}  # shortened results, by position and call id
    watermark: int = 0  # thinking below this position was signed against another prefix
    drops_citations: bool = False

    floor: int = 0  # what came before this position was truncated or cleared
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None
    room: tuple[int, int] = (0, 0)  # the ledger's own and spare tokens
    kept: dict[str, int] = {}  # how many of each kind of thing the ledger holds

    previous: str | None = None  # the fold that an undo goes back to
    undone: bool = False  # made by an undo, which suspends the budget
    by_hand: bool = False  # a person asked for it, so it applies even with folding switched off
    last_note: int = 0  # notes up to this one have taken effect
    archived: bool = True

    tokens: int = 0  # o200k size of the view, less its instructions and the anchor's last message
    before: int = 0  # the request's size in the provider's tokens, without this fold and with it
    after: int = 0
    saved: int = 0  # by this fold and all before it
