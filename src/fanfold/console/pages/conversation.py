"""One conversation: its history, what the model gets, its folds and its prompt's anatomy."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from aiohttp import web

from fanfold.archive.conversations import read_items
from fanfold.console import charts
from fanfold.console.messages import show
from fanfold.console.site import Visit
from fanfold.console.standing import Standing
from fanfold.engine import View
from fanfold.errors import InputError
from fanfold.items import Item

PER_PAGE = 100
_STEP = 20  # the newest page moves on by this many messages at once
_BEFORE = 10  # messages above one that a link leads to


def find(visit: Visit) -> Standing:
    try:
        found = visit.context.conversation(visit.request.match_info["id"], owner=visit.viewer.owner)
    except InputError:
        raise web.HTTPNotFound(text="There is no such conversation.") from None
    return Standing(visit.context, found)


def history(visit: Visit) -> web.Response:
    standing = find(visit)
    if visit.unchanged(standing.stamp):
        return web.Response(status=204)
    found = standing.conversation
    start, end = _page(visit, found.length)
    items = visit.context.read(lambda db: read_items(db, found, start, end))
    dividers = defaultdict(list)
    for divider in standing.dividers(start, end):
        dividers[divider.position].append(divider)
    return _render(
        visit,
        standing,
        "history.html",
        messages=[show(item, position) for position, (_, item) in enumerate(items, start)],
        dividers=dividers,
        page=(start, end, found.length),
    )


def view(visit: Visit) -> web.Response:
    standing = find(visit)
    if visit.unchanged(standing.stamp):
        return web.Response(status=204)
    preview = standing.preview
    viewed = list(_viewed(preview))
    start, end = _page(visit, len(viewed), default=1)
    fold = preview.fold.halves if preview.fold else ("", "")
    messages = [show(item, position, whole=True, fold=fold) for position, item in viewed[start:end]]
    return _render(visit, standing, "view.html", messages=messages, page=(start, end, len(viewed)))


def message(visit: Visit) -> web.Response:
    standing, position = find(visit), int(visit.request.match_info["number"]) - 1
    if not 0 <= position < standing.conversation.length:
        raise web.HTTPNotFound(text="The conversation has no such message.")
    shown = show(standing.item(position), position, whole=True)
    return visit.render("message.html", standing=standing, message=shown)


def fold(visit: Visit) -> web.Response:
    standing, number = find(visit), int(visit.request.match_info["number"])
    if not (0 < number <= len(standing.entries) and (divider := standing.divider(number))):
        raise web.HTTPNotFound(text="The conversation has no such fold.")
    return visit.render("fold.html", standing=standing, divider=divider)


def summary(visit: Visit) -> web.Response:
    standing = find(visit)
    if visit.unchanged(standing.stamp):
        return web.Response(status=204)
    return visit.render("summary.html", standing=standing, stamp=standing.stamp)


def anatomy(visit: Visit) -> web.Response:
    from fanfold.prompts.anatomy import inspect_stored

    standing = find(visit)
    found = inspect_stored(visit.context, standing.conversation.id, visit.viewer.owner)
    return visit.render("anatomy.html", standing=standing, anatomy=found)


def export(visit: Visit) -> web.Response:
    found = find(visit).conversation
    request = visit.context.history(found.id, owner=found.owner)
    return _download(request.encode(request.entries), f"fanfold-{found.id}.json")


def export_view(visit: Visit) -> web.Response:
    standing = find(visit)
    preview, name = standing.preview, f"fanfold-{standing.conversation.id}-view.json"
    return _download(preview.encode(), name)


def _render(visit: Visit, standing: Standing, template: str, **values: Any) -> web.Response:
    chart = charts.calls(standing.calls) if standing.calls else None
    return visit.render(
        template, standing=standing, stamp=standing.stamp, chart=chart, per_page=PER_PAGE, **values
    )


def _page(visit: Visit, length: int, default: int = 0) -> tuple[int, int]:
    """`from` is the first message to show and `at` one to show in its setting, both from 1."""
    if at := visit.number("at"):
        start = max(0, min(at, length) - 1 - _BEFORE)
    elif first := visit.number("from", default):
        start = max(0, min(first, length) - 1)
    else:
        return max(0, length - PER_PAGE + _STEP) // _STEP * _STEP, length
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


def _download(body: bytes, name: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, content_type="application/json", headers=headers)
