"""What a conversation's notes ask of its next fold."""

from collections.abc import Callable, Iterable

import msgspec

from fanfold.archive.records import Note
from fanfold.folding.summary_prompt import edited, keeping, newer
from fanfold.folding.types import Fold, Narrative


class CompactOrder(msgspec.Struct, frozen=True):
    """A person's order to fold."""

    length: int  # of the history at the time; a narrative that covers as much is fresh
    focus: str = ""
    room: int = 0  # the most for fold and tail, if it was known


class Recalled(msgspec.Struct, frozen=True):
    """Quotations from the folded history, which go out before one of the user's messages."""

    position: int
    text: str


class Orders(msgspec.Struct):
    """What the next fold starts from, and what a person has asked of it."""

    base: Fold | None  # the fold to go on from: the one in force, unless that was undone
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None  # the newest finished one
    last_note: int = 0
    compact: CompactOrder | None = None
    narrated: bool = False  # the narrative was written or edited for that compaction
    undone: bool = False
    resumed: bool = False  # the budget that an undo suspended is to apply again
    restate: bool = False  # the fold's text must change, though not its cut
    continues: bool = False  # the client compacted an earlier conversation into this one
    recalled: tuple[Recalled, ...] = ()  # under the fold in force; the next one drops them

    @property
    def waiting(self) -> bool:
        """Whether they call for a new fold."""
        return bool(self.compact or self.undone or self.resumed or self.restate)

    @property
    def awaits_narrative(self) -> bool:
        """Whether a compaction that was ordered has yet to get its fresh narrative."""
        if not self.compact or self.narrated:
            return False
        told = self.narrative
        return bool(self.focus or not told or told.edited or told.covers < self.compact.length)

    @property
    def suspended(self) -> bool:
        """Whether an undo has suspended the budget, or is about to."""
        held = self.undone or bool(self.base and self.base.suspended)
        return held and not (self.resumed or self.compact)

    @property
    def focus(self) -> str:
        return self.compact.focus if self.compact else ""

    def compacting(self, length: int, focus: str) -> "Orders":
        return msgspec.structs.replace(self, compact=CompactOrder(length, focus), narrated=False)

    def undo(self, load: Callable[[str], Fold | None]) -> None:
        if self.compact:  # it had not taken effect yet
            self.compact = None
        elif self.base:
            self.base = load(self.base.previous) if self.base.previous else None
            self.undone, self.resumed = True, False


def read_orders(
    fold: Fold | None,
    notes: Iterable[Note],
    load: Callable[[str], Fold | None],
    outdated: Fold | None = None,
) -> Orders:
    """Applies notes in their order.

    `outdated` is a later fold that no longer applies. What a person put into it carries over.
    """
    orders = Orders(fold, fold.pins, fold.narrative, fold.last_note) if fold else Orders(None)
    orders.continues = any(each and each.continues for each in (fold, outdated))
    if outdated:
        orders.restate = outdated.pins != orders.pins or (orders.continues and not fold)
        orders.pins, orders.last_note = outdated.pins, outdated.last_note
        if (own := outdated.narrative and outdated.narrative.own) and not orders.narrative:
            orders.narrative, orders.restate = Narrative(own, 0, edited=True, own=own), True
    written: Narrative | None = None  # by the note before
    for note in sorted(notes, key=lambda note: note.id):
        orders.last_note = max(orders.last_note, note.id)
        match note.kind:
            case "pin" if note.text not in orders.pins:
                orders.pins, orders.restate = (*orders.pins, note.text), True
            case "unpin" if note.text in orders.pins:
                orders.pins = tuple(pin for pin in orders.pins if pin != note.text)
                orders.restate = True
            case "compact":
                orders.compact = msgspec.json.decode(note.text, type=CompactOrder)
                orders.narrated = bool(written and written.covers >= orders.compact.length)
                if written and orders.narrated:  # it was asked for after any edit
                    orders.narrative = keeping(orders.narrative, written)
            case "recalled":
                orders.recalled += (Recalled(note.length - 1, note.text),)
                continue
            case "undo":
                orders.undo(load)
            case "resume":
                orders.resumed = True
            case "edited":
                # An edit of an earlier narrative is no substitute for a fresh one.
                orders.narrated = orders.narrated or not orders.narrative
                orders.narrative = edited(orders.narrative, note.text, note.length)
                orders.restate = True
        written = Narrative(note.text, note.length) if note.kind == "narrative" else None
        if written:
            orders.narrative = newer(orders.narrative, written)
    return orders
