"""What a person does to a conversation. Each order reaches whichever program serves it."""

import asyncio

from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import Visit
from fanfold.console.text import digest
from fanfold.errors import InputError


async def compact(chats: Chats, visit: Visit) -> web.Response:
    """It is finished even if the person leaves the page."""
    return await asyncio.shield(_compact(chats, visit))


async def _compact(chats: Chats, visit: Visit) -> web.Response:
    standing, focus = await off_loop(find, visit), visit.form.get("focus", "")
    found = standing.conversation
    if await off_loop(lambda: standing.is_chat):
        outcome = await chats.compact(visit.viewer, found, focus)
    else:
        outcome = await visit.context.acompact(found.id, focus, owner=found.owner)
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
    for text in standing.folding.orders.pins:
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
