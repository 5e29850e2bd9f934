"""Middleware for the Anthropic SDK. It sees a request before that is signed, as on Bedrock."""

from collections.abc import Mapping
from typing import Any

import anthropic
import httpx2
import msgspec
from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext

from fanfold.dialects import find_endpoint
from fanfold.dialects.request import to_json
from fanfold.engine import Context, Exchange, read_owner
from fanfold.errors import InputError
from fanfold.sdk.calls import context_of, on_this_loop
from fanfold.transport import asend_with_retries, send_with_retries
from fanfold.upstream import LOCAL_OWNER, OWNER_HEADER, Post, Upstream


def middleware(
    *, context: Context | None = None, owner: str = LOCAL_OWNER, **settings: Any
) -> "Middleware":
    """Makes middleware for `AnthropicBedrock(middleware=[...])` and the SDK's other clients.

    It takes a `context`, or the arguments for a new one. `owner` stands for requests that have no
    `x-fanfold-owner` header.
    """
    return Middleware(context_of(context, settings), read_owner(owner))


class Middleware(anthropic.Middleware):
    """Folds the model calls of an Anthropic client, sync or async."""

    def __init__(self, context: Context, owner: str) -> None:
        self.context = context
        self._owner = owner

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        call = _SdkCall(request, self._owner)

        def send(body: bytes | None) -> httpx2.Response:
            return call.keep(call_next(call.with_body(body)))

        def post(
            _url: str, body: bytes, headers: Mapping[str, str], timeout: float
        ) -> tuple[int, bytes]:
            response = call_next(call.summary(body, headers, timeout))
            return response.status_code, response.read()

        if not (opened := call.open(self.context, post)):
            return call_next(call.request)
        answer: APIResponse[Any] = call.answer(send_with_retries(*opened, send))
        return answer

    async def handle_async(
        self, request: APIRequest, call_next: AsyncCallNext
    ) -> AsyncAPIResponse[Any]:
        call = _SdkCall(request, self._owner)

        async def send(body: bytes | None) -> httpx2.Response:
            return call.keep(await call_next(call.with_body(body)))

        async def post(
            _url: str, body: bytes, headers: Mapping[str, str], timeout: float
        ) -> tuple[int, bytes]:
            response = await call_next(call.summary(body, headers, timeout))
            return response.status_code, await response.read()

        self.context.use_running_loop()
        if not (opened := call.open(self.context, on_this_loop(post))):
            return await call_next(call.request)
        answer: AsyncAPIResponse[Any] = call.answer(await asend_with_retries(*opened, send))
        return answer


class _SdkCall:
    """Translates between the SDK's requests and responses and those of httpx2."""

    def __init__(self, request: APIRequest, owner: str) -> None:
        self._headers = {k.lower(): v for k, v in request.headers.items() if isinstance(v, str)}
        if (named := self._headers.pop(OWNER_HEADER, None)) is not None:
            request = request.copy(headers={**request.headers, OWNER_HEADER: anthropic.omit})
        self.request = request
        self._owner = named or owner
        self._last: Any = None

    def open(self, context: Context, post: Post | None) -> tuple[Exchange, httpx2.Request] | None:
        """Starts an exchange for the request. None unless it is a model call."""
        request = self.request
        if not (endpoint := find_endpoint(request.method.upper(), request.path)):
            return None
        try:
            body = to_json(request.json)
        except InputError:
            return None
        upstream = Upstream(headers=self._headers, post=post)
        exchange = context.exchange(endpoint, upstream, self._owner)
        return exchange, httpx2.Request("POST", request.url, content=body)

    def with_body(self, body: bytes | None) -> APIRequest:
        return self.request if body is None else self.request.copy(body=msgspec.json.decode(body))

    def summary(self, body: bytes, headers: Mapping[str, str], timeout: float) -> APIRequest:
        request = self.request.copy(
            body=msgspec.json.decode(body),
            headers={**self.request.headers, **headers},
            timeout=timeout,
        )
        request.stream, request.options.idempotency_key = False, None
        return request

    def keep(self, response: APIResponse[Any] | AsyncAPIResponse[Any]) -> httpx2.Response:
        self._last = response
        return response.http_response

    def answer(self, response: httpx2.Response) -> Any:
        if not self._last:
            return response  # fanfold's own error, which the SDK raises like any other
        self._last.http_response = response
        return self._last
