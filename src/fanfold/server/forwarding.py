"""Turns a caller's request into one that the proxy may send on with the server's own key."""

import re

from aiohttp import web
from multidict import CIMultiDict

from fanfold.dialects import DEFAULT_DIALECT, DIALECTS, Dialect, find_endpoint
from fanfold.proxy.relay import USES_SERVER_KEY
from fanfold.proxy.routing import Router
from fanfold.server.providers import provider_key
from fanfold.settings import Settings
from fanfold.upstream import OWNER_HEADER

# Whatever else a provider offers is not metered, and its files and batches have no owner here.
_PREFIX = r"(?:/(?P<upstream>(?!v1/|v1beta/)[\w-]+))?"
_MODELS = r"(?:/v1|/v1beta)?/models"
_VENDORS = ("openai", "anthropic", "gemini")
_ALLOWED_PATHS = {
    "POST": re.compile(
        _PREFIX + r"(?:(?:/v1)?/(?:chat/completions|messages(?:/count_tokens)?"
        r"|responses(?:/input_tokens|/compact)?)|/api/chat"
        rf"|{_MODELS}/\w[\w.-]*:(?:generateContent|streamGenerateContent|countTokens))"
    ),
    "GET": re.compile(_PREFIX + _MODELS),
}
# These say who is calling, who pays, or how fanfold is to treat the call. `Connection` can name
# any other header for removal.
_STRIPPED_HEADERS = re.compile(
    r"authorization|.*api-key|cookie|connection|x-fanfold-|chatgpt-|copilot-|openai-(?:organization|project)"
    r"|anthropic-workspace|x-(?:http-)?method|x-goog-user-project",
    re.IGNORECASE,
)
# Google takes the same from the query, with or without a $.
_STRIPPED_PARAMETERS = re.compile(
    r"\$?(?:key|(?:access|oauth|bearer)_token|userProject|httpMethod)", re.IGNORECASE
)
_KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")


def presented_key(request: web.Request) -> str:
    """The caller's API key, from wherever their SDK puts it."""
    headers = request.headers
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    bearer = bearer if scheme.lower() == "bearer" else ""
    # A key in the address of one of fanfold's own pages would stay in a browser's history.
    in_query = find_endpoint(request.method, request.path) and request.query.get("key")
    return next(filter(None, [bearer, *map(headers.get, _KEY_HEADERS), in_query]), "").strip()


def dialect_of(request: web.Request) -> Dialect:
    if endpoint := find_endpoint(request.method, request.path):
        return endpoint.dialect
    versioned = (d for d in DIALECTS.values() if d.version_header in request.headers)
    return next(versioned, DEFAULT_DIALECT)


def with_server_key(request: web.Request, settings: Settings, owner: str) -> web.Request:
    """A copy of the request with the server's credentials in place of the caller's."""
    router, offered = (
        Router(settings.upstreams, settings.upstream),
        _ALLOWED_PATHS.get(request.method),
    )
    match = offered and offered.fullmatch(request.rel_url.raw_path)
    if not match or match["upstream"] not in (None, *_VENDORS, *settings.upstreams):
        raise web.HTTPForbidden(
            text="with the server's key, only chat completions, responses, messages, "
            "generateContent and the list of models can be called, at an upstream that the server "
            "has."
        )
    headers = CIMultiDict(
        [pair for pair in request.headers.items() if not _STRIPPED_HEADERS.match(pair[0])]
    )
    headers[OWNER_HEADER] = owner
    url = request.rel_url
    url = url.without_query_params(*filter(_STRIPPED_PARAMETERS.fullmatch, url.query))
    if route := router.route(url.raw_path_qs, headers):
        key = provider_key(settings, route[0])
        for name, value in dialect_of(request).auth_headers(key).items():
            headers.setdefault(name, value)
    request[USES_SERVER_KEY] = True
    return request.clone(headers=headers, rel_url=url)
