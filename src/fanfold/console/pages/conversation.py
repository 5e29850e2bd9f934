"""One conversation: its history, what the model gets, its folds and its prompt's anatomy."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from aiohttp import web

from fanfold.archive.conversations import read_items
from fanfold.archive.folds import list_recalled
from fanfold.console import charts
from fanfold.console.messages import show_unmasked, show_with_attachments, with_recalled
from fanfold.console.site import PageRequest
from fanfold.console.status import ConversationStatus, Divider
from fanfold.dialects.attachments import PICTURES, attachments_of
from fanfold.engine import View
from fanfold.errors import InputError
from fanfold.folding.analysis.speakers import user_words
from fanfold.items import Item, ref

PER_PAGE = 100
_STEP = 20  # the newest page moves on by this many messages at once
_LONGEST_PAGE = 1_000
_BEFORE = 10  # messages above one that a link leads to


def find(request: PageRequest) -> ConversationStatus:
    try:
        found = request.context.conversation(
            request.http.match_info["id"], owner=request.viewer.owner
        )
    except InputError:
        raise web.HTTPNotFound(text="There is no such conversation.") from None
    return ConversationStatus(request.context, found)


def history(request: PageRequest) -> web.Response:
    state = find(request)
    if request.unchanged(state.stamp):
        return web.Response(status=204)
    found = state.conversation
    start, end = page_range(request, found.length)
    items = request.context.read(lambda db: read_items(db, found, start, end))
    query = request.http.query.get("q", "").strip()
    hit = request.number("at") - 1 if query else None  # shown whole: the match may be anywhere
    recalled = request.context.read(lambda db: list_recalled(db, found.id, start, end))
    dividers = defaultdict(list)
    for divider in state.dividers(start, end):
        dividers[divider.position].append(divider)
    return _render(
        request,
        state,
        "history.html",
        messages=with_recalled(
            [
                show_with_attachments(item, at, whole=at == hit)
                for at, (_, item) in enumerate(items, start)
            ],
            recalled,
        ),
        hit=hit,
        query=query,
        dividers=dividers,
        new_fold=_new_fold(state, items) if end == found.length else None,
        page=(start, end, found.length),
    )


def view(request: PageRequest) -> web.Response:
    state = find(request)
    if request.unchanged(state.stamp):
        return web.Response(status=204)
    preview = state.preview
    viewed = list(_viewed(preview))
    start, end = page_range(request, len(viewed), default=1)
    fold = preview.fold.halves if preview.fold else ("", "")
    messages = [
        show_with_attachments(item, position, whole=True, fold=fold)
        for position, item in viewed[start:end]
    ]
    return _render(request, state, "view.html", messages=messages, page=(start, end, len(viewed)))


def message(request: PageRequest) -> web.Response:
    state, position = _find_message(request)
    shown = show_with_attachments(state.item(position), position, whole=True)
    return request.render("message.html", state=state, message=shown)


def unmasked_reply(request: PageRequest) -> web.Response:
    state, position = _find_message(request)
    shown = show_unmasked(state.item(position), position)
    return request.render("message.html", state=state, message=shown)


def attachment(request: PageRequest) -> web.Response:
    """Serves a picture as itself. All else is only downloaded, since it may hold a script."""
    state, position = _find_message(request)
    number = int(request.http.match_info["attachment"])
    found = attachments_of(state.item(position))[number - 1 : number]
    if not (found and (data := found[0].data)):
        raise web.HTTPNotFound(text="The message has no such attachment.")
    if found[0].media_type in PICTURES:
        return web.Response(body=data, content_type=found[0].media_type)
    name = f"{state.conversation.id}-{ref(position)}-{number}{found[0].suffix}"
    return _download(data, name, "application/octet-stream")


def fold(request: PageRequest) -> web.Response:
    state, number = find(request), int(request.http.match_info["number"])
    if not (0 < number <= len(state.entries) and (divider := state.divider(number))):
        raise web.HTTPNotFound(text="The conversation has no such fold.")
    return request.render("fold.html", state=state, divider=divider)


def summary(request: PageRequest) -> web.Response:
    state = find(request)
    if request.unchanged(state.stamp):
        return web.Response(status=204)
    return request.render("summary.html", state=state, stamp=state.stamp)


def anatomy(request: PageRequest) -> web.Response:
    from fanfold.prompts.anatomy import inspect_stored

    state = find(request)
    found = inspect_stored(request.context, state.conversation.id, request.viewer.owner)
    return request.render("anatomy.html", state=state, anatomy=found)


def export(request: PageRequest) -> web.Response:
    found = find(request).conversation
    originals = request.context.history(found.id, owner=found.owner)
    return _download(originals.encode(originals.entries), f"fanfold-{found.id}.json")


def export_view(request: PageRequest) -> web.Response:
    state = find(request)
    preview, name = state.preview, f"fanfold-{state.conversation.id}-view.json"
    return _download(preview.encode(), name)


def _new_fold(state: ConversationStatus, newest: Sequence[tuple[object, Item]]) -> Divider | None:
    """Returns the fold that was made since the user last spoke. Its divider may be far above."""
    divider = state.divider(len(state.entries)) if state.entries else None
    if not divider or (since := state.conversation.length - divider.fold.length) > len(newest):
        return None
    # The first of these may be the question that the fold was made for.
    later = newest[len(newest) - since + 1 :]
    return None if any(user_words(item) for _, item in later) else divider


def _find_message(request: PageRequest) -> tuple[ConversationStatus, int]:
    state, position = find(request), int(request.http.match_info["number"]) - 1
    if not 0 <= position < state.conversation.length:
        raise web.HTTPNotFound(text="The conversation has no such message.")
    return state, position


def _render(
    request: PageRequest, state: ConversationStatus, template: str, **values: Any
) -> web.Response:
    chart = charts.calls(state.calls) if state.calls else None
    return request.render(
        template, state=state, stamp=state.stamp, chart=chart, per_page=PER_PAGE, **values
    )


def page_range(request: PageRequest, length: int, default: int = 0) -> tuple[int, int]:
    """The range of messages to show.

    `from` is the first message to show and `at` one to show in its setting, both from 1. The
    newest page drops its oldest messages as it grows, but not while someone is reading them.
    """
    if at := request.number("at"):
        start = max(0, min(at, length) - 1 - _BEFORE)
    elif first := request.number("from", default):
        start = max(0, min(first, length) - 1)
    else:
        start = max(0, length - PER_PAGE + _STEP) // _STEP * _STEP
        if re.fullmatch("[1-9][0-9]{0,8}", kept := request.http.headers.get("x-fanfold-keep", "")):
            start = min(start, int(kept) - 1)
        return start, min(start + _LONGEST_PAGE, length)
    return start, min(start + PER_PAGE, length)


def _viewed(view: View) -> Iterator[tuple[int | None, Item]]:
    """What the model reads, each with its position if it is an original."""
    items, fold = view.items, view.fold
    places: defaultdict[bytes, deque[int]] = defaultdict(deque)
    for position in (*fold.carried, *range(fold.cut, len(items))) if fold else range(len(items)):
        places[items[position].raw].append(position)
    for item in view.sent():
        found = places[item.raw].popleft() if places.get(item.raw) else None
        yield found, item if found is None else items[found]


def _download(body: bytes, name: str, kind: str = "application/json") -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, content_type=kind, headers=headers)
