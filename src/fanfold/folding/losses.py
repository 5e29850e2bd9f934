"""Says what of the user's a view no longer holds."""

from collections.abc import Sequence

from msgspec.structs import replace

from fanfold.folding.analysis.speakers import user_words
from fanfold.folding.exempt import has_attachment
from fanfold.folding.types import Fold
from fanfold.items import Item

HEADER = "x-fanfold-left-out"
_MESSAGES, _ATTACHMENTS = "user messages left out", "attachments left out"
_KINDS = {
    _MESSAGES: "messages",
    "user messages shortened": "shortened",
    _ATTACHMENTS: "attachments",
}


def count_attachments(fold: Fold, items: Sequence[Item]) -> int:
    """How many of the user's attachments are before the cut and not carried over it."""
    carried = set(fold.carried)
    lost = (items[at] for at in range(fold.cut) if at not in carried and has_attachment(items, at))
    return sum(max(1, sum(part.kind == "media" for part in item.parts)) for item in lost)


def with_losses(fold: Fold, items: Sequence[Item], has_ledger: bool) -> Fold:
    """The fold with the losses that its writer can't know of added to its account."""
    unread = set(range(fold.floor if has_ledger else fold.cut)).difference(fold.carried)
    messages = fold.kept.get(_MESSAGES, 0) + sum(bool(user_words(items[at])) for at in unread)
    lost = {_MESSAGES: messages, _ATTACHMENTS: count_attachments(fold, items)}
    return replace(fold, kept=fold.kept | {kind: n for kind, n in lost.items() if n})


def loss_headers(fold: Fold | None) -> dict[str, str]:
    listed = ", ".join(f"{_KINDS[kind]}={number}" for kind, number in count_losses(fold).items())
    return {HEADER: listed} if listed else {}


def loss_notice(fold: Fold, before: Fold | None) -> str:
    """For the log, or "" if this fold lacks no more than the one before."""
    lost, earlier = count_losses(fold), count_losses(before)
    if all(number <= earlier.get(kind, 0) for kind, number in lost.items()):
        return ""
    listed = ", ".join(f"{kind}: {number:,}" for kind, number in lost.items())
    return f"The view no longer holds all that the user sent ({listed})."


def count_losses(fold: Fold | None) -> dict[str, int]:
    """How many of the user's messages and attachments a fold lacks, by kind of loss."""
    kept = fold.kept if fold else {}
    return {kind: kept[kind] for kind in _KINDS if kept.get(kind)}
