"""HTTP clients that fold the model calls sent through them, and leave all else alone.

They step in above httpx2's own handling of auth, redirects, proxies and timeouts, so those work
as they do in any other client.
"""

import re
from collections.abc import Mapping
from typing import Any

import httpx2

from fanfold.dialects import Endpoint, find_endpoint
from fanfold.dialects.headers import is_signed
from fanfold.engine import Context, Exchange, expect, read_owner
from fanfold.errors import InputError
from fanfold.sdk.calls import context_of, on_this_loop, side_call, with_body
from fanfold.transport import asend_with_retries, send_with_retries
from fanfold.unfolded import may_be_conversation, unfolded_notice
from fanfold.upstream import LOCAL_OWNER, OWNER_HEADER, Post, Upstream

# What both SDKs give the client that they make themselves.
_SDK_DEFAULTS = {
    "timeout": httpx2.Timeout(600, connect=5),
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
    "follow_redirects": True,
}
_BEDROCK = re.compile(r"/model/.{1,2048}/invoke[\w-]{0,30}$")


def http_client(
    *,
    context: Context | None = None,
    owner: str = LOCAL_OWNER,
    http: dict[str, Any] | None = None,
    **settings: Any,
) -> "Client":
    """Makes a folding client for `OpenAI(http_client=...)` and `Anthropic(http_client=...)`.

    It takes a `context`, or the arguments for a new one. `owner` stands for requests that have no
    `x-fanfold-owner` header, and `http` holds arguments for `httpx2.Client`.
    """
    return Client(context_of(context, settings), owner, http)


def async_http_client(
    *,
    context: Context | None = None,
    owner: str = LOCAL_OWNER,
    http: dict[str, Any] | None = None,
    **settings: Any,
) -> "AsyncClient":
    """Makes the async form of `http_client`, for `AsyncOpenAI` and `AsyncAnthropic`."""
    return AsyncClient(context_of(context, settings), owner, http)


class _FoldingClient:
    """What the sync and the async client share."""

    def __init__(self, context: Context, owner: str, http: dict[str, Any] | None) -> None:
        self.context = context
        self._owner = read_owner(owner)
        self._customised = bool(http)
        options = {**_SDK_DEFAULTS, **expect("http", http or {}, dict, "a dict")}
        try:
            super().__init__(**options)
        except TypeError as error:
            raise InputError(f"http must hold arguments for an httpx2 client: {error}") from error

    def _classify(self, request: httpx2.Request) -> tuple[httpx2.Request, Endpoint | None, str]:
        """Returns the request without its owner header, its model endpoint, and the owner."""
        owner, headers = request.headers.get(OWNER_HEADER), request.headers
        # Taking out a header that was signed would break the signature.
        if owner is not None and not (
            is_signed(headers) and OWNER_HEADER in headers["authorization"]
        ):
            request = httpx2.Request(
                request.method,
                request.url,
                headers=[pair for pair in headers.multi_items() if pair[0] != OWNER_HEADER],
                stream=request.stream,
                extensions=request.extensions,
            )
        endpoint = find_endpoint(request.method, request.url.path)
        if not endpoint:
            self._tell_if_unfolded(request)
        return request, endpoint, owner or self._owner

    def _tell_if_unfolded(self, request: httpx2.Request) -> None:
        path, headers = request.url.path, request.headers
        wanted = may_be_conversation(request.method, path, headers.get("content-type", ""))
        if not (wanted and isinstance(request.stream, httpx2.ByteStream)):
            return  # any other stream can be read only once
        body, encoding = request.read(), headers.get("content-encoding", "")
        if _BEDROCK.search(path) and b'"anthropic_version"' in body:
            self.context.tell_once(
                "An HTTP client can't fold this Bedrock request. For Claude, give the Anthropic "
                "SDK middleware=[fanfold.middleware()] instead."
            )
        elif notice := unfolded_notice(path, body, encoding, self.context.settings):
            self.context.tell_once(notice)

    def _exchange(
        self, request: httpx2.Request, endpoint: Endpoint, owner: str, post: Post | None, auth: Any
    ) -> Exchange:
        url = request.url
        base = url.copy_with(path=url.path.rpartition(endpoint.dialect.path)[0], query=None)
        headers = dict(request.headers)
        for name in ("host", "content-length", "connection", "accept-encoding"):
            headers.pop(name, None)
        # The engine's own calls can be cancelled and outlive this client, so they are preferred
        # wherever the URL and the headers are all that it takes.
        needed = self._customised or auth not in (None, httpx2.USE_CLIENT_DEFAULT)
        upstream = Upstream(str(base).rstrip("/"), str(url), headers, post if needed else None)
        return self.context.exchange(endpoint, upstream, owner)


class Client(_FoldingClient, httpx2.Client):
    """An `httpx2.Client` that folds model calls."""

    def send(
        self, request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        request, endpoint, owner = self._classify(request)
        send = super().send
        if not endpoint:
            return send(request, stream=stream, **options)

        def post(
            url: str, body: bytes, headers: Mapping[str, str], timeout: float
        ) -> tuple[int, bytes]:
            response = send(side_call(request, url, body, headers, timeout), **options)
            return response.status_code, response.content

        request.read()
        response = send_with_retries(
            self._exchange(request, endpoint, owner, post, options.get("auth")),
            request,
            lambda body: send(with_body(request, body), stream=True, **options),
            endpoint.dialect.may_peek,
        )
        if not stream:
            try:
                response.read()
            finally:
                response.close()
        return response


class AsyncClient(_FoldingClient, httpx2.AsyncClient):
    """An `httpx2.AsyncClient` that folds model calls."""

    async def send(
        self, request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        request, endpoint, owner = self._classify(request)
        send = super().send
        if not endpoint:
            return await send(request, stream=stream, **options)

        async def post(
            url: str, body: bytes, headers: Mapping[str, str], timeout: float
        ) -> tuple[int, bytes]:
            response = await send(side_call(request, url, body, headers, timeout), **options)
            return response.status_code, response.content

        await request.aread()
        self.context.use_running_loop()
        response = await asend_with_retries(
            self._exchange(request, endpoint, owner, on_this_loop(post), options.get("auth")),
            request,
            lambda body: send(with_body(request, body), stream=True, **options),
            endpoint.dialect.may_peek,
        )
        if not stream:
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response
