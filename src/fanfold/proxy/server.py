"""The listening side of the proxy."""

import asyncio
import signal
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.proxy.relay import READ_TIMEOUT, Observer, Relay, error_response
from fanfold.proxy.routing import LOOPBACK_HOSTS, Router, foreign_host

HOST = "127.0.0.1"
RELAYED = "relayed"  # the name of the route that takes every path but fanfold's own
_BACKLOG = 1024


@asynccontextmanager
async def running(
    context: Context,
    port: int | socket.socket = 0,
    extend: Callable[[web.Application], None] | None = None,
    *,
    router: Router | None = None,
    observer: Observer | None = None,
    host: str = HOST,
    guards: Sequence[Middleware] = (),
) -> AsyncIterator[str]:
    """Serve until the block ends, then finish the open requests. `extend` adds other routes.

    `guards` decide who may use it, in place of the check that a caller is on this machine.
    """
    settings = context.settings
    relay = Relay(context, router or Router(settings.upstreams, settings.upstream), observer)
    app = web.Application(middlewares=guards or [only_local])
    if extend:
        extend(app)
    app.router.add_route("*", "/{path:.*}", relay.handle, name=RELAYED)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,  # a client that leaves closes its upstream call
        auto_decompress=False,
        read_bufsize=1 << 22,
        max_field_size=65_536,
        shutdown_timeout=READ_TIMEOUT,
    )
    await runner.setup()
    try:
        if isinstance(port, socket.socket):  # a service, which stays small until it has to count
            await web.SockSite(runner, port, backlog=_BACKLOG).start()
        else:
            await _listen(runner, host, port)
            context.warm_up()
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()
        await relay.close()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=_BACKLOG).start()
    except OSError as error:
        raise InputError(f"can't listen on port {port} of {host}: {error.strerror}") from error


async def until_stopped() -> None:
    """Wait for SIGTERM or Ctrl-C. A second one ends the program at once."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    signals = (signal.SIGTERM, signal.SIGINT)
    with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels the task instead
        for number in signals:
            loop.add_signal_handler(number, stop.set)
    await stop.wait()
    for number in signals:
        loop.remove_signal_handler(number)


@web.middleware
async def only_local(request: web.Request, handler: Handler) -> web.StreamResponse:
    if (name := foreign_host(request.headers, LOOPBACK_HOSTS)) is not None:
        text = (
            f"fanfold answers only programs on this machine, and the Host or Origin {name!r} is "
            "foreign. If that client is yours, set FANFOLD_TOKEN, run `fanfold serve "
            "--allowed-hosts NAME` with that name, and give the client the token: as its API key, "
            "or beside its own key in x-fanfold-token."
        )
        return error_response(403, text, kind="permission_error")
    return await handler(request)
