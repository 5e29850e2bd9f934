"""Admits the requests of clients that `fanfold on` set up, and gives each its recorded route."""

import os
from asyncio import Task
from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.errors import InputError
from fanfold.plugins.files import DECLINED_HEADER
from fanfold.proxy.relay import ROUTER, error_response
from fanfold.proxy.routing import Router
from fanfold.setup.files import FileWatch
from fanfold.setup.keys import key_refusal, keys_in, login_refusal
from fanfold.setup.ports import PROOF_PATH, caller_uid
from fanfold.setup.record import (
    ROUTED_NAME,
    SetupRecord,
    last_request_path,
    load_record,
    record_path,
)

UNKNOWN_ROUTE = (
    "fanfold has no route for this address. If you ran `fanfold off`, start this client again. "
    "Otherwise `fanfold doctor` says what to do."
)


def decline(text: str, status: int = 400, kind: str = "invalid_request_error") -> web.Response:
    """An error at which a plug-in sends its request straight to the provider."""
    response = error_response(status, text, kind=kind)
    response.headers[DECLINED_HEADER] = "1"
    return response


class SetupGate:
    """A middleware. It follows the record as `on` and `off` change it."""

    def __init__(self, upstreams: Mapping[str, str]) -> None:
        self._upstreams = upstreams
        self._watch = FileWatch(record_path())
        self._routers: dict[str, tuple[str, Router]] = {}  # with their clients, by route
        self._record = self._load()
        self._own_connections = WeakKeyDictionary[Task[None], bool]()

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._watch.changed():
            self._record = self._load()
        record, routed = self._record, ROUTED_NAME.match(request.path, 1)
        if not record or request.get_extra_info("sockname", ("", 0))[1] != record.port:
            return decline(UNKNOWN_ROUTE) if routed else await handler(request)
        if not self._is_own_user(request):
            text = "this fanfold belongs to another user of the machine."
            return decline(text, 403, "permission_error")
        if request.path == PROOF_PATH:
            return web.Response(text=record.proof(request.query.get("challenge", "")))
        if not routed:
            return await handler(request)
        if routed[0] not in self._routers:
            return decline(UNKNOWN_ROUTE)
        client, request[ROUTER] = self._routers[routed[0]]
        refusal = ""
        if route := record.clients[client].routes.get(routed[0]):
            keys = keys_in(request.headers, request.query)
            refusals = (
                key_refusal(record, client, route, key)
                or login_refusal(record.clients[client].login_file, key)
                for key in keys
            )
            refusal = max(refusals, default="")
        if request.method == "POST":
            with suppress(OSError):
                last_request_path(client).write_text(refusal, "utf-8")
        # Not 401 or 403, at which clients retry, or drop a login that is fine.
        return error_response(400, refusal) if refusal else await handler(request)

    def _is_own_user(self, request: web.Request) -> bool:
        if request.task not in self._own_connections:
            peer, own = (request.get_extra_info(name) for name in ("peername", "sockname"))
            uid = caller_uid(peer[:2], own[1]) if peer and own else None
            self._own_connections[request.task] = uid is None or uid in (0, os.getuid())
        return self._own_connections[request.task]

    def _load(self) -> SetupRecord | None:
        try:
            record = load_record()
        except InputError:  # `fanfold doctor` names it
            record = None
        self._routers = {}
        for client, recorded in record.clients.items() if record else ():
            router = Router(self._upstreams, None)
            router.client_limits = recorded.limits
            if recorded.relay:
                router.relay(recorded.relay)
                self._routers[recorded.relay] = client, router
            for name, route in recorded.routes.items():
                router.add(route.base, route.suffix, route.alias, route.for_logins, name)
                self._routers[name] = client, router
        return record
