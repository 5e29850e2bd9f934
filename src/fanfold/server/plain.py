"""Starts a server without a team: the proxy, the console, and the routes for programs."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.console import ROOT, Console, LinkAccess, add_pages
from fanfold.engine import Context
from fanfold.errors import ArchiveError, InputError
from fanfold.mcp.http import answer_mcp
from fanfold.proxy.headers import named_owner
from fanfold.proxy.routing import LOOPBACK_HOSTS
from fanfold.proxy.server import only_local, running
from fanfold.server import health
from fanfold.server.admin import AdminApi
from fanfold.server.monitoring import Monitor
from fanfold.server.refusals import explain, refusal
from fanfold.server.settings import allowed_hosts, check_token
from fanfold.server.token_gate import TokenGate
from fanfold.settings import Settings
from fanfold.setup.gate import SetupGate


class Addresses(NamedTuple):
    url: str
    console: str  # the link that opens it; a token from the settings stands there by its name


@asynccontextmanager
async def serving_plain(context: Context, port: int = 0) -> AsyncIterator[Addresses]:
    """Runs the server: for this machine alone or, under other names, behind the access token."""
    settings = context.settings
    shared = settings.host not in LOOPBACK_HOSTS or bool(settings.allowed_hosts)
    _check_tokens(settings, shared)
    hosts = allowed_hosts(settings)
    # The console can change settings and run commands, so it is the admin's if there is one.
    variable = "FANFOLD_ADMIN_TOKEN" if settings.admin_token else "FANFOLD_TOKEN"
    access = LinkAccess(settings.admin_token or settings.token) if shared else LinkAccess()
    console, gate, monitor = (
        Console(context, access, hosts),
        TokenGate(context, hosts),
        Monitor(context),
    )
    add_pages(console)

    def mount(app: web.Application) -> None:
        add = app.router.add_route
        app.router.add_get(f"{ROOT}/health", health.alive)
        app.router.add_get(f"{ROOT}/ready", partial(health.ready, context))
        add("GET", f"{ROOT}/metrics", _checked(monitor.metrics, gate.check_token))
        add("*", f"{ROOT}/mcp", _checked(partial(_recall, context), gate.check_client))
        for method, path, handler in AdminApi(context).routes():
            add(method, f"{ROOT}/admin{path}", _checked(handler, gate.check_admin))
        console.mount(app)

    guards = [
        monitor.watch,
        *([gate.guard] if shared else [only_local, SetupGate(settings.upstreams).admit]),
    ]
    async with running(context, port, mount, host=settings.host, guards=guards) as url:
        yield Addresses(url, f"{url}{ROOT}/?open=${variable}" if shared else access.link(url))


def _check_tokens(settings: Settings, shared: bool) -> None:
    if shared and not settings.token:
        reach = ", ".join(settings.allowed_hosts) or settings.host
        raise InputError(f"serving {reach} needs an access token: set FANFOLD_TOKEN, or use --team")
    if shared:
        check_token(settings.token)
    check_token(settings.admin_token, "admin token")
    if settings.admin_token and settings.admin_token == settings.token:
        raise InputError("the admin token must differ from the access token, which clients hold")


def _checked(handler: Handler, check: Callable[[web.Request], None]) -> Handler:
    """A handler behind an access check, with its errors as JSON."""

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            check(request)
            return await handler(request)
        except (web.HTTPError, InputError, ArchiveError) as error:
            return refusal(request, *explain(error))

    return handle


async def _recall(context: Context, request: web.Request) -> web.Response:
    return await answer_mcp(request, context, named_owner(request.headers))
