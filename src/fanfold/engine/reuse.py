"""Keeps a fold in use while its client changes only messages that the fold doesn't draw on."""

from msgspec.structs import replace

from fanfold.dialects import Dialect
from fanfold.engine.render import count_kept
from fanfold.folding.types import Basis, Fold
from fanfold.identity.history import History
from fanfold.models.tokens import count_item


def with_basis(fold: Fold, history: History, dialect: Dialect) -> Fold:
    """A new fold, with a record of how much of its history it draws on."""
    reach, told = max([fold.cut, *(position + 1 for position in fold.clips)]), fold.narrative
    if told and (fold.cut or not told.edited):
        reach = max(reach, min(told.covers, fold.length))
    if fold.floor < fold.cut:  # the ledger's state of the work is as of the tail's last call
        tail = enumerate(history.items[reach : fold.length], reach + 1)
        reach = max([reach, *(end for end, item in tail if item.has("result") or item.has("call"))])
    own = fold.tokens - _tail_tokens(fold, history, dialect)
    return replace(fold, basis=Basis(history.links[reach - 1] if reach else b"", reach, own))


def reanchored(fold: Fold, history: History, dialect: Dialect, length: int = 0) -> Fold | None:
    """The fold for another history, or another length. None if what it draws on has changed."""
    length = length or fold.length
    if not (basis := fold.basis) or not basis.length <= length <= len(history):
        return None
    if basis.length and history.links[basis.length - 1] != basis.link:
        return None
    moved = replace(fold, anchor=history.links[length - 1], length=length)
    moved = replace(moved, watermark=min(fold.watermark, length))
    return replace(moved, tokens=basis.tokens + _tail_tokens(moved, history, dialect))


def for_any_question(fold: Fold, before: Fold | None, history: History, dialect: Dialect) -> Fold:
    """A new fold, anchored before the user's newest message if it holds as well for another."""
    pins, cut, length = (before.pins, before.cut, before.length) if before else ((), 0, 0)
    ordered = fold.by_hand or fold.pins != pins or (fold.narrative and fold.narrative.edited)
    roles = [item.role for item in history.items[max(length, fold.length - 2) : fold.length]]
    if ordered or fold.cut <= cut or roles != ["assistant", "user"]:
        return fold
    return reanchored(fold, history, dialect, fold.length - 1) or fold


def _tail_tokens(fold: Fold, history: History, dialect: Dialect) -> int:
    return count_kept(dialect, history, fold) - count_item(history.items[fold.length - 1])
