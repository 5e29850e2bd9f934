"""Authenticates and authorises every request to a team's server."""

import asyncio
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.concurrency import off_loop
from fanfold.console import ROOT
from fanfold.console.access import HEADERS, is_forged
from fanfold.errors import ArchiveError, InputError
from fanfold.server.forwarding import presented_key, with_server_key
from fanfold.server.refusals import check_host, explain, is_token, refusal
from fanfold.team import keys
from fanfold.team.people import Person
from fanfold.team.rules import PERSON, Rule, address_of
from fanfold.team.team import API, PROXY, Team

COOKIE = "fanfold-session"
SIGN_IN = f"{ROOT}/sign-in"
SIGN_OUT = f"{ROOT}/sign-out"
AUTH_TIMEOUT = 5.0  # seconds for the database to say who is calling

_NO_KEY = "this server needs your own fanfold key as the API key."
_SIGNED_OUT = "your session has ended, so nothing was changed. Sign in, and try again."


class Gate:
    """Middleware that enforces each route's `Rule`. It fails closed."""

    def __init__(self, team: Team) -> None:
        self._team = team

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(await self._authorize(request))
        except (web.HTTPError, InputError, ArchiveError) as error:
            status, text = explain(error)
        if not _is_page(request):
            return refusal(request, status, text)
        if status == 401 and not presented_key(request):
            if request.method == "GET" or request.path == SIGN_OUT:
                raise web.HTTPSeeOther(_sign_in_for(request))
            text = _SIGNED_OUT
        return await off_loop(self._problem, request, status, text)

    async def _authorize(self, request: web.Request) -> web.Request:
        team, address = self._team, address_of(request.match_info.route)
        rule, settings = team.rules.get(address), team.context.settings
        if rule is None:
            raise web.HTTPForbidden(text="this route has no access rule.")
        if rule is Rule.MONITOR and not is_token(presented_key(request), settings.token):
            raise web.HTTPUnauthorized(text="this needs the server's access token.")
        if rule in (Rule.PUBLIC, Rule.MONITOR):
            return request
        check_host(request, team.console.hosts)
        person = request[PERSON] = await self._authenticate(request, address != PROXY)
        if rule is Rule.ADMIN and not person.is_admin:
            raise web.HTTPForbidden(text="only an admin of the workspace may do this.")
        return with_server_key(request, settings, person.owner) if address == PROXY else request

    async def _authenticate(self, request: web.Request, by_cookie: bool) -> Person:
        """Finds the caller. Nothing is cached, so a revoked key stops at once on every replica."""
        kind: keys.Kind = "key"
        secret = presented_key(request)
        if not secret and by_cookie and (secret := request.cookies.get(COOKIE, "")):
            kind = "session"
            if is_forged(request, self._team.console.hosts):
                raise web.HTTPForbidden(text="this request came from another site.")
        if not secret:
            raise web.HTTPUnauthorized(text=_NO_KEY)
        try:
            async with asyncio.timeout(AUTH_TIMEOUT):
                person = await self._team.read(lambda db: keys.holder(db, secret, kind))
        except TimeoutError:
            raise ArchiveError("the database is too slow to check a key") from None
        # Or this replica would go on folding in memory, where the others can't see it.
        self._team.context.archive_works()
        if not person:
            raise web.HTTPUnauthorized(text="this fanfold key is wrong, or was revoked.")
        return person

    def _problem(self, request: web.Request, status: int, text: str) -> web.Response:
        page = self._team.console.render("problem.html", None, status, code=status, text=text)
        page.headers.update(HEADERS)
        return page


def _sign_in_for(request: web.Request) -> str:
    """The sign-in page, from which a browser goes on to the page that it asked for."""
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return SIGN_IN
    query = {"next": request.raw_path} | ({"ended": "1"} if COOKIE in request.cookies else {})
    return f"{SIGN_IN}?{urlencode(query, errors='replace')}"


def _is_page(request: web.Request) -> bool:
    path = f"{request.path}/"
    machines = (f"{API}/", f"{ROOT}/metrics/", f"{ROOT}/ready/", f"{ROOT}/mcp/")
    return path.startswith(f"{ROOT}/") and not path.startswith(machines)
