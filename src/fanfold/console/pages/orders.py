"""Handles compact, undo, pin and delete. Each reaches whichever program serves the conversation."""

import asyncio

from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import PageRequest
from fanfold.console.text import digest
from fanfold.errors import InputError


async def compact(chats: Chats, request: PageRequest) -> web.Response:
    """Folds the conversation, and finishes even if the person leaves the page."""
    return await asyncio.shield(_compact(chats, request))


async def _compact(chats: Chats, request: PageRequest) -> web.Response:
    state, focus = await off_loop(find, request), request.form.get("focus", "")
    found = state.conversation
    if await off_loop(lambda: state.is_chat):
        outcome = await chats.compact(request.viewer, found, focus)
    else:
        outcome = await request.context.acompact(found.id, focus, owner=found.owner)
    if not outcome:
        raise InputError("the conversation is so short that a fold would free nothing")
    return request.redirect(f"/c/{found.id}/summary")


def edit_summary(request: PageRequest) -> web.Response:
    found, text = find(request).conversation, request.form.get("text", "")
    if not text.strip():
        raise InputError("the summary is empty, so nothing was changed")
    request.context.edit_summary(found.id, text, owner=found.owner)
    return web.Response(status=204)


def undo(request: PageRequest) -> web.Response:
    found = find(request).conversation
    request.context.undo(found.id, owner=found.owner)
    return request.redirect(f"/c/{found.id}")


def pin(request: PageRequest) -> web.Response:
    found = find(request).conversation
    request.context.pin(found.id, request.form.get("text", ""), owner=found.owner)
    return request.redirect(f"/c/{found.id}/summary")


def unpin(request: PageRequest) -> web.Response:
    state = find(request)
    found = state.conversation
    for text in state.folding.orders.pins:
        if digest(text) == request.form.get("pin"):
            request.context.unpin(found.id, text, owner=found.owner)
    return request.redirect(f"/c/{found.id}/summary")


async def delete(chats: Chats, request: PageRequest) -> web.Response:
    """Deletes a conversation and the descendants that the page named, but none begun since."""
    state = await off_loop(find, request)
    found, under = state.conversation, await off_loop(lambda: state.descendants)
    named = request.form.get("along")
    along = [child.id for child in under if named is None or child.id in named.split()]
    for id in (found.id, *along):
        await chats.forget(id)  # or its next message would bring all of it back
    deleted = await request.context.adelete(found.id, owner=found.owner, along=along)
    return request.redirect(
        f"/?deleted={len(deleted.conversations)}&sharing={len(deleted.sharing)}"
    )
