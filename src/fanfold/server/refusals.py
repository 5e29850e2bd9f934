"""The access checks and error responses that both kinds of server use."""

import hmac
import logging

from aiohttp import web

from fanfold.errors import ArchiveError, InputError
from fanfold.proxy.relay import error_response
from fanfold.proxy.routing import foreign_host
from fanfold.server.forwarding import dialect_of

log = logging.getLogger("fanfold")

_KINDS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    503: "api_error",
}


def refusal(request: web.Request, status: int, text: str) -> web.Response:
    kind = _KINDS.get(status, "invalid_request_error")
    return error_response(status, f"fanfold: {text}", dialect_of(request), kind)


def explain(error: web.HTTPError | InputError | ArchiveError) -> tuple[int, str]:
    """The status and the text that a caller gets for an error."""
    if isinstance(error, ArchiveError):
        log.warning("%s", error)
        return 503, "the database is unavailable. Try again soon."
    if isinstance(error, InputError):
        return error.status, str(error)
    return error.status, error.text or error.reason


def check_host(request: web.Request, hosts: frozenset[str]) -> None:
    if (name := foreign_host(request.headers, hosts)) is not None:
        raise web.HTTPForbidden(
            text=f"the Host or Origin {name!r} is not in allowed_hosts. If that client is yours, "
            "add the name to the server's --allowed-hosts."
        )


def is_token(given: str, token: str | None) -> bool:
    return bool(token and hmac.compare_digest(given.encode(errors="replace"), token.encode()))
