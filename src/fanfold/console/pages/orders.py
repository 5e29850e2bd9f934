"""What a person does to a conversation. Each order reaches whichever program serves it."""

import asyncio
import time

from aiohttp import web

from fanfold.archive.activity import save_events
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import Visit
from fanfold.console.text import digest
from fanfold.engine.narration.status import Presence
from fanfold.engine.waiting import off_loop
from fanfold.errors import InputError
from fanfold.events import Event, Interrupted, Notice, Resumed, Summarizing

_PRESENCE = Presence()


async def compact(chats: Chats, visit: Visit) -> web.Response:
    """It is finished even if the person leaves the page."""
    return await asyncio.shield(_compact(chats, visit))


async def _compact(chats: Chats, visit: Visit) -> web.Response:
    standing, focus = await off_loop(find, visit), visit.form.get("focus", "")
    context, found, process = visit.context, standing.conversation, _PRESENCE.sign()

    async def record(*events: Event) -> None:
        await off_loop(context.core.journal.change, lambda db: save_events(db, found.id, events))

    await record(Summarizing(at=time.time(), process=process))
    try:
        if await off_loop(lambda: standing.is_chat):
            outcome = await chats.compact(visit.viewer, found, focus)
        else:
            outcome = await context.acompact(found.id, focus, owner=found.owner)
    except Exception:
        await record(Interrupted(at=time.time(), process=process))
        raise
    if outcome and outcome.problem:
        notice = Notice(f"{outcome.problem} The next request will try again.", at=time.time())
        await record(Interrupted(at=time.time(), process=process), notice)
    else:
        await record(Resumed(at=time.time()))
    if not outcome:
        raise InputError("the conversation is so short that a fold would free nothing")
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


def unpin(visit: Visit) -> web.Response:
    standing = find(visit)
    found = standing.conversation
    for text in standing.orders.pins:
        if digest(text) == visit.form.get("pin"):
            visit.context.unpin(found.id, text, owner=found.owner)
    return visit.redirect(f"/c/{found.id}/summary")


async def delete(chats: Chats, visit: Visit) -> web.Response:
    """Of its descendants, only those go that the page named: more may have begun since."""
    standing = await off_loop(find, visit)
    found, under = standing.conversation, await off_loop(lambda: standing.descendants)
    named = visit.form.get("along")
    along = [child.id for child in under if named is None or child.id in named.split()]
    for id in (found.id, *along):
        await chats.forget(id)  # or its next message would bring all of it back
    deleted = await visit.context.adelete(found.id, owner=found.owner, along=along)
    return visit.redirect(f"/?deleted={len(deleted.conversations)}&sharing={len(deleted.sharing)}")
