"""Figures and folds in words, the same in the terminal and in the console."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

# The status line uses this module, so the others are imported only where they are needed.
if TYPE_CHECKING:
    from fanfold.folding.types import Fold
    from fanfold.items import Item

RELATIONS = {"fork": "fork", "subagent": "sub-agent", "compacted": "continued"}
_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(number: int) -> str:
    """Such as 950, 12.4k or 1.3M."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.{0 if abs(number) >= size * 99.95 else 1}f}{unit}"
    return str(number)


def dollars(amount: float, estimated: float = 0) -> str:
    """Cents, or more digits where cents would pass for nothing. `~` if any of it is estimated."""
    size = abs(amount)
    digits = 4 if 0.00005 <= size < 0.01 else 2
    return f"{'~' * bool(estimated)}{'-' * (round(amount, digits) < 0)}${size:,.{digits}f}"


def ago(moment: float) -> str:
    """How long ago within a month, and before that the date."""
    passed = time.time() - moment
    if passed >= 30 * 86_400:
        return time.strftime("%Y-%m-%d", time.localtime(moment))
    return next((f"{passed // s:.0f} {unit} ago" for s, unit in _UNITS if passed >= s), "just now")


def stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def span(start: int, end: int) -> str:
    from fanfold.items import ref

    return ref(start) if end - start == 1 else f"{ref(start)}–{ref(end - 1)}"


def kept_by(fold: "Fold") -> Iterator[str]:
    kept = dict(fold.kept)
    whole = kept.pop("user messages", 0)
    cut, left_out = (kept.pop(f"user messages {how}", 0) for how in ("shortened", "left out"))
    if said := whole + cut + left_out:
        part = f", and {cut:,} in part" if cut else ""
        yield f"{whole:,} of the user's {count(said, 'message')}, word for word{part}"
    if attachments := kept.pop("attachments left out", 0):
        yield f"a note in place of {count(attachments, 'attachment')}"
    if pins := kept.pop("pins", 0):
        yield count(pins, "pin")
    if kept.pop("narrative", 0) and fold.narrative:
        author = "a person edited" if fold.narrative.edited else "a model wrote"
        yield f"a narrative that {author}"
    if steps := kept.pop("steps", 0):
        yield f"{count(steps, 'step')} of what happened, in order"
    if "\n## State of the work" in fold.text:
        yield "the state of the work"
    if excerpts := kept.pop("excerpts", 0):
        yield f"{count(excerpts, 'excerpt')} of files"
    if names := kept.pop("names", 0):
        yield f"{count(names, 'other name')} that came up"
    if instructions := kept.pop("instructions from the client", 0):
        yield f"{count(instructions, 'instruction')} from the client"
    yield from (f"{number:,} {what}" for what, number in kept.items())


def is_compaction(fold: "Fold", before: "Fold | None") -> bool:
    """Whether it took messages in. Any other repeats the cut of an earlier fold."""
    if fold.undone or not (fold.cut or fold.clips):
        return False
    if not before or not (before.cut or before.clips) or before.previous != fold.previous:
        return True
    return fold.by_hand and fold.cut != before.cut  # together with an undo


def happened(fold: "Fold", before: "Fold | None") -> str:
    from fanfold.events import Compacted

    if is_compaction(fold, before):
        return str(Compacted(fold.before, fold.after, by_hand=fold.by_hand))
    pins, earlier = set(fold.pins), set(before.pins if before else ())
    undone = fold.undone and not (before and before.undone and before.cut == fold.cut)
    edited = fold.narrative and fold.narrative.edited
    changes = {
        "undone": undone,
        "budget resumed": fold.resumed and not (before and before.resumed and not undone),
        "pinned": pins - earlier,
        "unpinned": earlier - pins,
        "summary edited": edited and not undone and fold.narrative != (before and before.narrative),
    }
    what = ", ".join(name for name, made in changes.items() if made) or "restated"
    return f"{what.capitalize()}: {fold.before:,} → {fold.after:,} tokens"


def speaker(item: "Item") -> str:
    return "tool" if item.has("result") and not item.has("text") else item.role
