"""Guards one person's server when it listens beyond loopback."""

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import CIMultiDict

from fanfold.console import ROOT
from fanfold.engine import Context
from fanfold.team.forwarding import presented_key, with_server_key
from fanfold.team.refusals import check_host, is_token, refusal
from fanfold.upstream import LOCAL_OWNER, OWNER_HEADER

TOKEN_HEADER = "x-fanfold-token"


class TokenGate:
    """Middleware that requires the server's access token."""

    def __init__(self, context: Context, hosts: frozenset[str]) -> None:
        self._context = context
        self._hosts = hosts

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.resource
        if route and route.canonical.startswith(ROOT):  # the console checks its own visitors
            return await handler(request)
        try:
            request = self._authorize(request)
        except web.HTTPError as error:
            return refusal(request, error.status, error.text or error.reason)
        return await handler(request)

    def _authorize(self, request: web.Request) -> web.Request:
        settings, headers = self._context.settings, CIMultiDict(request.headers)
        check_host(request, self._hosts)
        if is_token(presented_key(request), settings):
            return with_server_key(request, settings, headers.get(OWNER_HEADER) or LOCAL_OWNER)
        if is_token(headers.popall(TOKEN_HEADER, [""])[0], settings):
            return request.clone(headers=headers)
        raise web.HTTPUnauthorized(
            text=f"this server needs its access token, as the API key or in {TOKEN_HEADER}."
        )
