"""Handles compact, undo, pin and delete. Each reaches whichever program serves the conversation."""

import asyncio
import threading

from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.console.chats import Chats
from fanfold.console.pages.conversation import find
from fanfold.console.site import PageRequest
from fanfold.console.text import digest
from fanfold.errors import InputError, TurnCancelled


class Compactions:
    """Folds conversations on request. One finishes if its page is left, unless it is cancelled."""

    def __init__(self, chats: Chats) -> None:
        self._chats = chats
        self._cancelled: dict[tuple[str, str], threading.Event] = {}  # of those under way

    async def start(self, request: PageRequest) -> web.Response:
        return await asyncio.shield(self._compact(request))

    async def cancel(self, request: PageRequest) -> web.Response:
        if cancelled := self._cancelled.pop(_key(request), None):
            cancelled.set()
        await off_loop(find, request)  # so that a stranger gets the usual answer
        return web.Response(status=204)

    async def _compact(self, request: PageRequest) -> web.Response:
        cancelled = self._cancelled.setdefault(key := _key(request), threading.Event())
        try:
            state, focus = await off_loop(find, request), request.form.get("focus", "")
            found = state.conversation
            if await off_loop(lambda: state.is_chat):
                outcome = await self._chats.compact(request.viewer, found, focus, cancelled)
            else:
                outcome = await off_loop(
                    request.context.compact, found.id, focus, owner=found.owner, cancelled=cancelled
                )
        except TurnCancelled:
            raise InputError("it was cancelled, so nothing was compacted") from None
        finally:
            if self._cancelled.get(key) is cancelled:
                del self._cancelled[key]
        if not outcome:
            raise InputError("the conversation is so short that a fold would free nothing")
        return request.redirect(f"/c/{found.id}/summary")


def _key(request: PageRequest) -> tuple[str, str]:
    return request.viewer.owner, request.http.match_info["id"]


def edit_summary(request: PageRequest) -> web.Response:
    state, text = find(request), request.form.get("text", "")
    found, current = state.conversation, state.folding.orders.narrative
    if not text.strip():
        raise InputError("the summary is empty, so nothing was changed")
    if request.form.get("seen") not in (None, digest(current.text if current else "")):
        raise InputError(
            "the summary has changed since you opened it, so nothing was saved. "
            "Copy what you added, and reload the page to edit the new one"
        )
    request.context.edit_summary(found.id, text, owner=found.owner)
    return web.Response(status=204)


def undo(request: PageRequest) -> web.Response:
    found = find(request).conversation
    request.context.undo(found.id, owner=found.owner)
    return request.redirect(f"/c/{found.id}")


def resume_budget(request: PageRequest) -> web.Response:
    found = find(request).conversation
    request.context.resume_budget(found.id, owner=found.owner)
    return request.redirect(f"/c/{found.id}/summary")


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
