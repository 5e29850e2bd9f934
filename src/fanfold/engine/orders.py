"""What a conversation's notes ask of its next fold."""

from collections.abc import Callable, Iterable

import msgspec

from fanfold.archive.records import Note
from fanfold.folding.brief import Narrative
from fanfold.folding.fold import Fold


class Orders(msgspec.Struct):
    base: Fold | None  # the fold to go on from: the one in force, unless that was undone
    pins: tuple[str, ...] = ()
    narrative: Narrative | None = None  # the newest finished one
    last_note: int = 0
    compact: bool = False
    focus: str = ""
    undone: bool = False
    restate: bool = False  # the fold's text must change, though not its cut


def read_orders(
    fold: Fold | None, notes: Iterable[Note], load: Callable[[str], Fold | None]
) -> Orders:
    orders = Orders(fold, fold.pins, fold.narrative, fold.last_note) if fold else Orders(None)
    for note in sorted(notes, key=lambda note: note.id):
        orders.last_note = max(orders.last_note, note.id)
        match note.kind:
            case "pin" if note.text not in orders.pins:
                orders.pins, orders.restate = (*orders.pins, note.text), True
            case "compact":
                orders.compact, orders.focus = True, note.text
            case "undo" if orders.compact:  # it had not taken effect yet
                orders.compact, orders.focus = False, ""
            case "undo" if orders.base:
                orders.base = load(orders.base.previous) if orders.base.previous else None
                orders.undone = True
            case "edited":
                orders.narrative, orders.restate = Narrative(note.text, note.length, True), True
            case "narrative":
                orders.narrative = newer(orders.narrative, Narrative(note.text, note.length))
    return orders


def newer(current: Narrative | None, other: Narrative | None) -> Narrative | None:
    """A narrative written before a person's edit must not replace it."""
    if not current or not other:
        return current or other
    return other if other.covers >= current.covers + current.edited else current
