"""The access checks and error responses that both kinds of shared server use."""

import hmac

from aiohttp import web

from fanfold.proxy.relay import error_response
from fanfold.proxy.routing import is_foreign
from fanfold.settings import Settings
from fanfold.team.forwarding import dialect_of

_KINDS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    503: "api_error",
}


def refusal(request: web.Request, status: int, text: str) -> web.Response:
    kind = _KINDS.get(status, "invalid_request_error")
    return error_response(status, f"fanfold: {text}", dialect_of(request), kind)


def check_host(request: web.Request, hosts: frozenset[str]) -> None:
    if is_foreign(request.headers, hosts):
        raise web.HTTPForbidden(text="the request's Host or Origin is not in allowed_hosts.")


def is_token(given: str, settings: Settings) -> bool:
    token = settings.token
    return bool(token and hmac.compare_digest(given.encode(errors="replace"), token.encode()))
