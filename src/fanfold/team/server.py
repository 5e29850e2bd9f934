"""Starts a server that others can reach: a team's, or one person's behind a token."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aiohttp import web

from fanfold.console import ROOT, Console, LinkAccess, add_pages
from fanfold.engine import Context
from fanfold.errors import InputError, require_extra
from fanfold.proxy.routing import LOOPBACK_HOSTS
from fanfold.proxy.server import running
from fanfold.settings import Settings
from fanfold.team import health
from fanfold.team.token_gate import TokenGate

if TYPE_CHECKING:
    from fanfold.team.team import Team

SHORTEST_TOKEN = 16


@asynccontextmanager
async def serving_team(
    context: Context, port: int = 0, *parts: Callable[["Team"], None]
) -> AsyncIterator[str]:
    """Runs a team's server, and yields its URL.

    Each of `parts` adds its own tables, routes, pages and services.
    """
    require_extra("team", "prometheus_client", "a team's server")
    from fanfold.team.api import add_api
    from fanfold.team.gate import Gate
    from fanfold.team.monitoring import Monitor
    from fanfold.team.pages import add_team_pages
    from fanfold.team.rules import Rule
    from fanfold.team.team import Team

    team, monitor = Team(context, _hosts(context.settings)), Monitor(context)
    team.route("GET", "/health", Rule.PUBLIC, health.alive)
    team.route("GET", "/ready", Rule.PUBLIC, partial(health.ready, context))
    team.route("GET", "/metrics", Rule.MONITOR, monitor.metrics)
    for add in (add_api, *parts, add_team_pages):
        add(team)
    guards = (monitor.watch, Gate(team).guard)
    async with AsyncExitStack() as stack:
        for service in team.services:
            await stack.enter_async_context(service)
        server = running(context, port, team.mount, host=context.settings.host, guards=guards)
        yield await stack.enter_async_context(server)


@asynccontextmanager
async def serving_with_token(context: Context, port: int = 0) -> AsyncIterator[str]:
    settings = context.settings
    if not settings.token:
        raise InputError(
            f"listening on {settings.host} needs an access token: set FANFOLD_TOKEN, or use --team"
        )
    console = Console(context, LinkAccess(settings.token), _hosts(settings))
    add_pages(console)

    def mount(app: web.Application) -> None:
        app.router.add_get(f"{ROOT}/health", health.alive)
        app.router.add_get(f"{ROOT}/ready", partial(health.ready, context))
        console.mount(app)

    guards = [TokenGate(context, console.hosts).guard]
    async with running(context, port, mount, host=settings.host, guards=guards) as url:
        yield url


def _hosts(settings: Settings) -> frozenset[str]:
    """The allowed host names. Also checks the settings that a server beyond loopback needs."""
    token = settings.token
    if token and not (len(token) >= SHORTEST_TOKEN and token.isascii()):
        raise InputError(
            f"the token must be at least {SHORTEST_TOKEN} ASCII characters: "
            "try `openssl rand -hex 24`"
        )
    names = settings.allowed_hosts
    if not names and settings.host not in LOOPBACK_HOSTS:
        raise InputError(
            f"listening on {settings.host} needs --allowed-hosts: the names that clients reach "
            "the server by, such as fanfold.example.com or localhost"
        )
    return LOOPBACK_HOSTS | set(map(_host_name, names))


def _host_name(given: str) -> str:
    """The host in a name that may have a scheme and a port."""
    try:
        name = urlsplit(given if "://" in given else f"//{given}").hostname
    except ValueError:
        name = None
    if not name or "*" in name:
        raise InputError(f"allowed_hosts must be whole host names or addresses, not {given!r}")
    return name
