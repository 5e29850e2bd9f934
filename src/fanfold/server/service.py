"""The user service of `fanfold on`. It serves only the recorded routes, and ends when idle."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.console import local_console
from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.proxy.relay import ROUTER
from fanfold.proxy.server import RELAYED, only_local, running, until_stopped
from fanfold.settings import settings_path
from fanfold.setup.files import FileWatch
from fanfold.setup.gate import UNKNOWN_ROUTE, SetupGate, decline

log = logging.getLogger("fanfold")

_FAULT_SECONDS = 2  # a service that can't start tries again after so long without a request


class IdleTimer:
    """A middleware that notes when the last request ended."""

    def __init__(self) -> None:
        self._open, self._ended = 0, time.monotonic()

    @web.middleware
    async def watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._open += 1
        try:
            return await handler(request)
        finally:
            self._open, self._ended = self._open - 1, time.monotonic()

    async def wait(self, seconds: float, busy: Callable[[], bool] = bool) -> None:
        """Returns after so long without a request and with nothing to do, or at SIGTERM."""
        stopped = asyncio.create_task(until_stopped())
        while not stopped.done():
            left = self._ended + seconds - time.monotonic()
            if left <= 0 and not self._open and not busy():
                break
            await asyncio.wait([stopped], timeout=left if left > 0 else min(seconds, 5))
        stopped.cancel()


async def serve_until_idle(context: Context, listener: socket.socket, idle: float) -> None:
    gate, timer = SetupGate(context.settings.upstreams), IdleTimer()
    settings = FileWatch(settings_path())

    @web.middleware
    async def only_recorded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.route.name == RELAYED and ROUTER not in request:
            return decline(UNKNOWN_ROUTE)
        if settings.changed():
            try:
                context.reload()
            except InputError as error:
                log.warning("the earlier settings stay in force: %s", error)
        return await handler(request)

    console, _ = local_console(context)
    guards = [only_local, timer.watch, gate.admit, only_recorded]
    async with running(context, listener, console.mount, guards=guards):
        await timer.wait(idle, lambda: context.summarising)


async def serve_fault(listener: socket.socket, fault: Exception) -> None:
    """Tells clients why the service can't start. Otherwise they would wait for it in silence."""
    text = f"fanfold's service can't start: {fault}. Fix that, or run `fanfold off`."
    log.error("%s", text)
    gate, timer = SetupGate({}), IdleTimer()

    async def explain(request: web.Request) -> web.StreamResponse:
        return decline(text if ROUTER in request else UNKNOWN_ROUTE)

    app = web.Application(middlewares=[only_local, timer.watch, gate.admit])
    app.router.add_route("*", "/{path:.*}", explain)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    await timer.wait(_FAULT_SECONDS)
    await runner.cleanup()
