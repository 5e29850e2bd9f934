"""Says what a view holds: what a fold kept, and what goes out beside it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fanfold.cli.layout import table
from fanfold.items import ref
from fanfold.phrases import kept_by, span

if TYPE_CHECKING:
    from fanfold.engine import View
    from fanfold.folding.types import Fold


def print_view(view: "View") -> None:
    table([(f"  {part}", size, text) for part, size, text in _parts(view)], "<>~", header=False)


def _parts(view: "View") -> Iterator[tuple[str, str, str]]:
    from fanfold.models.tokens import count_text

    fold, length, scale = view.fold, len(view.items), view.scale
    rest = view.tokens
    if instructions := view.instruction_tokens:
        rest -= instructions
        yield "Instructions", f"{instructions:,}", "unchanged"
    cut = fold.cut if fold else 0
    if fold and (fold.text or cut):
        size = round(count_text(fold.text) * scale)
        rest -= size
        yield "Fold", f"{size:,}", _stands_for(fold)
        yield from (("", "", f"· {line}") for line in kept_by(fold))
    whole = [ref(position) for position in fold.carried] if fold else []
    whole += [span(cut, length)] if cut < length else []
    if whole:
        yield "Tail" if cut else "Messages", f"{max(0, rest):,}", f"{', '.join(whole)}, verbatim"
    if fold and fold.carrier and fold.halves[1]:
        where = ref(fold.carrier.position)
        yield "", "", f"· the fold's record of tool output is appended to the result in {where}"
    if fold and fold.clips:
        yield "", "", f"· but for long results, shortened: {', '.join(map(ref, fold.clips))}"


def _stands_for(fold: "Fold") -> str:
    if not fold.cut:
        return "in front of the messages"
    if fold.floor >= fold.cut:
        return f"{span(0, fold.cut)} were dropped"
    dropped = f"; {span(0, fold.floor)} were dropped" if fold.floor else ""
    return f"stands for {span(fold.floor, fold.cut)}{dropped}, and keeps" + (
        "" if fold.kept else " nothing"
    )
