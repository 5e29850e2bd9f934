"""Builds the view from a history and its fold, the same way on every request."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from fanfold.dialects import Dialect, Json
from fanfold.dialects.base import Edit
from fanfold.dialects.request import Request, read_item, to_json
from fanfold.engine.orders import Recalled
from fanfold.folding.types import Fold
from fanfold.identity.history import History
from fanfold.items import Item
from fanfold.models.tokens import count_item

_NOT_IN_HISTORY = Item("user", ())  # a recalled block, or a note that its client moves about
_CITES_A_SEARCH = b'search_result_location"'


def render(
    request: Request,
    lead: int,
    history: History,
    fold: Fold | None,
    recalled: Sequence[Recalled],
    alternates: bool,
) -> list[Any]:
    """The entries to send. Those that need no change are the request's own.

    With `alternates`, no message of fanfold's stands alone before one of the user's.
    """
    entries = request.entries
    if not fold:
        return list(entries)
    dialect = request.dialect
    opening, record = fold.halves
    on_opening, on_record = _markers(dialect, history, fold)
    ahead, first = set(fold.ahead), []
    kept: list[tuple[Item, Any]] = []
    for position, item, edited in _kept(dialect, history, fold):
        if record and fold.carrier and position == fold.carrier.position:
            message = edited or msgspec.json.decode(item.raw)
            edited = dialect.append(message, fold.carrier.call_id, record, on_record)
        entry = edited or entries[lead + history.places[position]]
        if position in ahead:
            first.append(entry)
        else:
            kept.append((item, entry))
    later = dict(zip(history.places[fold.length :], history.items[fold.length :], strict=True))
    kept += [
        (later.get(place, _NOT_IN_HISTORY), entries[lead + place])
        for place in range(history.places[fold.length - 1] + 1, len(entries) - lead)
    ]
    kept = _with_recalled(dialect, history, kept, recalled, alternates) if recalled else kept
    state = [msgspec.json.decode(message) for message in fold.state]
    first += [dialect.user_message(opening, on_opening)] if opening else []
    view = [*entries[:lead], *dialect.arrange(first, state, kept)]
    return _alternated(dialect, view, lead, len(fold.ahead)) if alternates else view


def _with_recalled(
    dialect: Dialect,
    history: History,
    kept: list[tuple[Item, Any]],
    recalled: Sequence[Recalled],
    joined: bool,
) -> list[tuple[Item, Any]]:
    """The kept messages, with each recalled block before the message that it was made for."""
    blocks = {id(history.items[each.position]): each.text for each in reversed(recalled)}
    view = []
    for item, entry in kept:
        if text := blocks.get(id(item)):
            block = dialect.user_message(text, {})
            if both := joined and dialect.joined(block, msgspec.json.decode(to_json(entry))):
                entry = both
            else:
                view.append((_NOT_IN_HISTORY, block))
        view.append((item, entry))
    return view


def _alternated(dialect: Dialect, entries: list[Any], lead: int, ahead: int) -> list[Any]:
    """The view with its fold, and the `ahead` messages before it, joined to the user's next."""
    entries = list(entries)
    for at in reversed(range(lead, lead + ahead + 1)):
        pair = [msgspec.json.decode(to_json(entry)) for entry in entries[at : at + 2]]
        if both := len(pair) == 2 and dialect.joined(*pair):
            entries[at : at + 2] = [both]
    return entries


def count_kept(dialect: Dialect, history: History, fold: Fold) -> int:
    """The o200k tokens of the anchor's messages that go out, as edited, without the fold."""
    return sum(
        count_item(read_item(dialect, to_json(edited), edited) if edited else item)
        for _, item, edited in _kept(dialect, history, fold)
    )


def _markers(dialect: Dialect, history: History, fold: Fold) -> tuple[Json, Json]:
    """The cache markers of the fold's two halves.

    The client's last one before the cut moves to the end of the fold. It passes no other marker,
    since longer lifetimes must come first.
    """
    items, carried = history.items, set(fold.carried)
    start = max((at for at in fold.ahead if items[at].marked), default=0)
    end = min((at for at in carried.difference(fold.ahead) if items[at].marked), default=fold.cut)
    between = reversed(range(start, end))
    folded = (items[at] for at in between if items[at].marked and at not in carried)
    marker = dialect.last_marker(folded)
    if not (fold.carrier and fold.split < len(fold.text)) or end < fold.cut:
        return marker, {}
    passed = items[fold.cut : fold.carrier.position + 1]
    return (marker, {}) if any(item.marked for item in passed) else ({}, marker)


def _kept(
    dialect: Dialect, history: History, fold: Fold
) -> Iterator[tuple[int, Item, Json | None]]:
    shown = (*fold.carried, *range(fold.cut, fold.length))
    orphans = dialect.orphans(history.items, shown)
    for position in shown:
        item = history.items[position]
        edit = Edit(
            fold.clips.get(position, {}),
            drop_thinking=position < fold.watermark and item.has("thinking"),
            drop_citations=(fold.drops_citations and b'"citations"' in item.raw)
            or (bool(fold.cut or fold.clips) and _CITES_A_SEARCH in item.raw),
            drop_id=position in orphans,
        )
        if edit == Edit():
            yield position, item, None
        elif edited := dialect.edit(message := msgspec.json.decode(item.raw), edit):
            yield position, item, None if edited is message else edited
