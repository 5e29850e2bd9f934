"""The admin API: lists, exports, pins and erases the conversations of any owner."""

from collections.abc import Iterator

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.archive.listing import count_folds, count_owned, describe
from fanfold.concurrency import off_loop
from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.server.bodies import json_response, read_json

_OWNER = "/owners/{owner:[^/]+}"
_CONVERSATION = _OWNER + "/conversations/{id}"


class _PinBody(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request to add or remove a pin."""

    text: str


class AdminApi:
    """The handlers. Whoever mounts them checks the admin token."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def routes(self) -> Iterator[tuple[str, str, Handler]]:
        yield "GET", "/owners", self._owners
        yield "DELETE", _OWNER, self._erase_owner
        yield "GET", f"{_OWNER}/usage", self._usage
        yield "GET", f"{_OWNER}/conversations", self._list
        yield "GET", _CONVERSATION, self._export
        yield "DELETE", _CONVERSATION, self._erase
        yield "GET", f"{_CONVERSATION}/pins", self._pins
        yield "POST", f"{_CONVERSATION}/pins", self._pin
        yield "DELETE", f"{_CONVERSATION}/pins", self._unpin
        yield "*", "/{rest:.*}", _unknown

    async def _owners(self, _: web.Request) -> web.Response:
        counts = await off_loop(self._context.read, count_owned)
        return json_response([{"owner": name, "conversations": n} for name, n in counts.items()])

    async def _erase_owner(self, request: web.Request) -> web.Response:
        return json_response(await self._context.adelete_owner(request.match_info["owner"]))

    async def _usage(self, request: web.Request) -> web.Response:
        return json_response(await self._context.ausage(owner=request.match_info["owner"]))

    async def _list(self, request: web.Request) -> web.Response:
        found = await self._context.aconversations(owner=request.match_info["owner"])
        ids = [conversation.id for conversation in found]
        folds = await off_loop(self._context.read, lambda db: count_folds(db, ids))
        return json_response([{**describe(one), "folds": folds[one.id]} for one in found])

    async def _export(self, request: web.Request) -> web.Response:
        id, owner = await self._find(request)
        history = await self._context.ahistory(id, owner=owner)
        body = await off_loop(history.encode, history.entries)
        return web.Response(body=body, content_type="application/json")

    async def _erase(self, request: web.Request) -> web.Response:
        id, owner = await self._find(request)
        return json_response(await self._context.adelete(id, owner=owner))

    async def _pins(self, request: web.Request) -> web.Response:
        id, owner = await self._find(request)
        return json_response({"pins": (await self._context.apreview(id, owner=owner)).pins})

    async def _pin(self, request: web.Request) -> web.Response:
        id, owner = await self._find(request)
        await self._context.apin(id, (await read_json(request, _PinBody)).text, owner=owner)
        return await self._pins(request)

    async def _unpin(self, request: web.Request) -> web.Response:
        id, owner = await self._find(request)
        await self._context.aunpin(id, (await read_json(request, _PinBody)).text, owner=owner)
        return await self._pins(request)

    async def _find(self, request: web.Request) -> tuple[str, str]:
        """The whole id of the conversation that the path names, and its owner."""
        name, owner = request.match_info["id"], request.match_info["owner"]
        try:
            return (await self._context.aconversation(name, owner=owner)).id, owner
        except InputError as error:
            raise web.HTTPNotFound(text=str(error)) from None


async def _unknown(_: web.Request) -> web.Response:
    raise web.HTTPNotFound(text="the admin API has no such call.")
