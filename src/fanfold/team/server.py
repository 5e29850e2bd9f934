"""Starts a team's server."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web

from fanfold.engine import Context
from fanfold.errors import InputError
from fanfold.mcp.http import answer_mcp
from fanfold.proxy.server import running
from fanfold.server import health
from fanfold.server.monitoring import Monitor
from fanfold.server.settings import allowed_hosts, check_token
from fanfold.team.api import add_api
from fanfold.team.gate import Gate
from fanfold.team.pages import add_team_pages
from fanfold.team.rules import PERSON, Rule, caller
from fanfold.team.team import Team

log = logging.getLogger("fanfold")


@asynccontextmanager
async def serving_team(
    context: Context, port: int = 0, *parts: Callable[[Team], None]
) -> AsyncIterator[str]:
    """Runs a team's server, and yields its URL.

    Each of `parts` adds its own tables, routes, pages and services.
    """
    if context.settings.admin_token:
        raise InputError("an admin token is for a server without --team: a team has its own admins")
    check_token(context.settings.token)
    team, monitor = Team(context, allowed_hosts(context.settings)), Monitor(context, _log_request)
    team.route("GET", "/health", Rule.PUBLIC, health.alive)
    team.route("GET", "/ready", Rule.PUBLIC, partial(health.ready, context))
    team.route("GET", "/metrics", Rule.MONITOR, monitor.metrics)
    for method in ("POST", "GET", "DELETE"):
        team.route(method, "/mcp", Rule.MEMBER, partial(_recall, context))
    for add in (add_api, *parts, add_team_pages):
        add(team)
    guards = (monitor.watch, Gate(team).guard)
    async with AsyncExitStack() as stack:
        for service in team.services:
            await stack.enter_async_context(service)
        server = running(context, port, team.mount, host=context.settings.host, guards=guards)
        yield await stack.enter_async_context(server)


async def _recall(context: Context, request: web.Request) -> web.Response:
    return await answer_mcp(request, context, caller(request).owner)


def _log_request(request: web.Request, route: str, status: int, seconds: float) -> None:
    fields = {"method": request.method, "route": route, "status": status}
    fields["seconds"] = round(seconds, 3)
    if person := request.get(PERSON):
        fields |= {"workspace": person.workspace, "person": person.name}
    # Open pages and load balancers poll.
    level = logging.DEBUG if request.method == "GET" and status < 400 else logging.INFO
    log.log(level, "%s %s: %d", request.method, route, status, extra={"fields": fields})
