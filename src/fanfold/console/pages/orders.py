"""What a person does to a conversation. Each order reaches whichever program serves it."""

import time
from contextlib import closing

from aiohttp import web

from fanfold.archive.activity import save_events
from fanfold.console.pages.conversation import find
from fanfold.console.site import Visit
from fanfold.engine.narration.status import Presence
from fanfold.errors import InputError
from fanfold.events import Event, Notice, Resumed, Summarizing


def compact(visit: Visit) -> web.Response:
    context, found = visit.context, find(visit).conversation

    def record(event: Event) -> None:
        context.core.journal.change(lambda db: save_events(db, found.id, [event]))

    with closing(Presence()) as presence:
        record(Summarizing(at=time.time(), process=presence.sign()))
        try:
            outcome = context.compact(found.id, visit.form.get("focus", ""), owner=found.owner)
        finally:
            record(Resumed(at=time.time()))
    if not outcome:
        raise InputError("the conversation is so short that a fold would free nothing")
    if outcome.problem:
        record(Notice(f"{outcome.problem} The next request will try again.", at=time.time()))
    return visit.redirect(f"/c/{found.id}/summary")


def edit_summary(visit: Visit) -> web.Response:
    found, text = find(visit).conversation, visit.form.get("text", "")
    if not text.strip():
        raise InputError("the summary is empty, so nothing was changed")
    visit.context.edit_summary(found.id, text, owner=found.owner)
    return web.Response(status=204)


def undo(visit: Visit) -> web.Response:
    found = find(visit).conversation
    visit.context.undo(found.id, owner=found.owner)
    return visit.redirect(f"/c/{found.id}")


def pin(visit: Visit) -> web.Response:
    found = find(visit).conversation
    visit.context.pin(found.id, visit.form.get("text", ""), owner=found.owner)
    return visit.redirect(f"/c/{found.id}/summary")


def delete(visit: Visit) -> web.Response:
    found = find(visit).conversation
    deleted = visit.context.delete(found.id, owner=found.owner)
    return visit.redirect(f"/?deleted={len(deleted.conversations)}&sharing={len(deleted.sharing)}")
