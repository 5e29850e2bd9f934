"""A fold, what its writer is asked for, and what the writer returns."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec

from fanfold.items import Item


class Narrative(msgspec.Struct, frozen=True):
    """Notes on a conversation that a model wrote, and a person may have edited."""

    text: str
    covers: int  # how many messages of the history it was written from
    edited: bool = False  # a person wrote or changed it
    own: str = ""  # the sentences that a person wrote, which later narratives keep
    edited_at: int = 0  # the history's length then


class FoldSpec(msgspec.Struct, frozen=True, kw_only=True):
    """What the engine asks of a fold's writer."""

    cut: int  # the fold stands for the messages before this position; the rest is the tail
    room: int  # the most tokens that the fold may take
    spare: int = 0  # further tokens that only pins and the user's words may take
    outside: int = 0  # tokens for the user's words and instructions, besides `room` and `spare`
    floor: int = 0  # messages before this position were truncated or cleared, and stay out
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None
    handle: str | None = None  # None if the originals are not archived: then there are no refs
    recall_tool: str | None = None  # the name under which the request offers recall
    clipped: frozenset[int] = frozenset()  # tail positions whose results go out shortened
    carried: frozenset[int] = frozenset()  # positions before the cut that go out whole
    ahead: frozenset[int] = frozenset()  # those of them that stand before the fold
    attachments: int = 0  # how many of the user's the view has lost
    has_carrier: bool = False  # what draws on tool output will go out in a tool's result
    quotes_tools: bool = True  # False leaves out tool output, and the narrative drawn from it


class FoldText(msgspec.Struct, frozen=True):
    """A written fold. `text[:split]` may go in the user role; the rest draws on tool output."""

    text: str
    split: int
    tokens: int  # a little too many for a long text, which is not counted again as a whole
    kept: dict[str, int]  # an account for people, such as {"user messages": 12}
    binding: int = 0  # of the tokens, those of the user's words and of instructions


class FoldWriter(Protocol):
    """Writes the text of folds from the originals."""

    def observe(self, items: Sequence[Item]) -> None:
        """Does any work on a history that can be done ahead of its next fold."""

    def write(self, items: Sequence[Item], spec: FoldSpec) -> FoldText: ...


class Carrier(NamedTuple):
    """The tool result to which the part of a fold that draws on tool output is appended."""

    position: int
    call_id: str
    added: tuple[int, ...] = ()  # messages from before the cut that go out only for its sake
    tokens: int = 0  # of those
    clipped: bool = False  # their results are shortened


class Model(NamedTuple):
    name: str
    window: int


class Basis(msgspec.Struct, frozen=True, array_like=True):
    """The start of a history that a fold draws on. The fold holds while that is unchanged."""

    link: bytes
    length: int
    tokens: int  # of the fold, without the messages that stay in view


class Fold(msgspec.Struct, frozen=True, kw_only=True):
    """All that is needed to build the same view again. Once made, it never changes."""

    handle: str  # unguessable; recall requires it
    anchor: bytes  # identifies the history of the request that first sent this fold
    length: int  # of that history
    number: int  # 1 for a conversation's first fold
    basis: Basis | None = None

    cut: int = 0
    text: str = ""  # empty if no message stands for what came before the cut
    carrier: Carrier | None = None  # without one, all the text goes out as a user message
    split: int = 0  # where the text that draws on tool output begins
    exposed: bool = False  # that text is in the user message, for want of a carrier
    state: tuple[bytes, ...] = ()  # settings from before the cut, as JSON messages
    carried: tuple[int, ...] = ()  # messages from before the cut that still go out whole
    ahead: tuple[int, ...] = ()  # those of them that stand before the fold
    clips: dict[int, dict[str, str]] = {}  # shortened results, by position and call id
    watermark: int = 0  # thinking below this position was signed against another prefix
    drops_citations: bool = False

    floor: int = 0  # what came before this position was truncated or cleared
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None
    room: tuple[int, int] = (0, 0)  # the ledger's own and spare tokens
    outside: int = 0  # tokens for the user's words and instructions, besides those
    forced_by: Model | None = None  # whose window; a larger model gets the history back
    kept: dict[str, int] = {}  # how many of each kind of thing the ledger holds

    previous: str | None = None  # the fold that an undo goes back to
    undone: bool = False  # made by an undo, which suspends the budget
    resumed: bool = False  # a person has since put the budget back in force
    by_hand: bool = False  # a person asked for it, so it applies even with folding switched off
    continues: bool = False  # its handle also reaches what the client itself has compacted
    last_note: int = 0  # notes up to this one have taken effect
    archived: bool = True

    tokens: int = 0  # o200k size of the view, less its instructions and the anchor's last message
    exempt: int = 0  # of those from before the cut, what the default budget doesn't count
    before: int = 0  # the request's size in the provider's tokens, without this fold and with it
    after: int = 0
    saved: int = 0  # by this fold and all before it

    @property
    def suspended(self) -> bool:
        """Whether the budget is suspended."""
        return self.undone and not self.resumed

    @property
    def halves(self) -> tuple[str, str]:
        """The text of the fold's user message, and the text that its carrier takes."""
        return (
            (self.text[: self.split], self.text[self.split :]) if self.carrier else (self.text, "")
        )
