"""Checks the tokens of a server without a team."""

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import CIMultiDict

from fanfold.engine import Context
from fanfold.proxy.headers import TOKEN_HEADER, as_text, named_owner
from fanfold.proxy.server import RELAYED
from fanfold.server.forwarding import presented_key, with_server_key
from fanfold.server.refusals import check_host, explain, is_token, refusal

_NEEDS_TOKEN = f"this server needs its access token, as the API key or in {TOKEN_HEADER}."


class TokenGate:
    """The checks, and a middleware that requires the access token of whatever is relayed."""

    def __init__(self, context: Context, hosts: frozenset[str]) -> None:
        self._context = context
        self._hosts = hosts

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.resource
        if route and route.name != RELAYED:  # fanfold's own routes check their own callers
            return await handler(request)
        try:
            request = self._authorize(request)
        except web.HTTPError as error:
            return refusal(request, *explain(error))
        return await handler(request)

    def check_token(self, request: web.Request) -> None:
        """Requires the access token, if the server has one."""
        token = self._context.settings.token
        given = presented_key(request), request.headers.get(TOKEN_HEADER, "")
        if token and not any(is_token(one, token) for one in given):
            raise web.HTTPUnauthorized(text=_NEEDS_TOKEN)

    def check_client(self, request: web.Request) -> None:
        check_host(request, self._hosts)
        self.check_token(request)

    def check_admin(self, request: web.Request) -> None:
        check_host(request, self._hosts)
        if not (token := self._context.settings.admin_token):
            raise web.HTTPNotFound(text="the admin API is off: FANFOLD_ADMIN_TOKEN is not set.")
        if not is_token(presented_key(request), token):
            raise web.HTTPUnauthorized(text="this needs the admin token, as a bearer token.")

    def _authorize(self, request: web.Request) -> web.Request:
        settings = self._context.settings
        check_host(request, self._hosts)
        if is_token(presented_key(request), settings.token):
            return with_server_key(request, settings, named_owner(request.headers))
        headers = CIMultiDict((name, as_text(value)) for name, value in request.headers.items())
        if is_token(headers.popall(TOKEN_HEADER, [""])[0], settings.token):
            return request.clone(headers=headers)
        raise web.HTTPUnauthorized(text=_NEEDS_TOKEN)
