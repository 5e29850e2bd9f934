"""Forwards one request to its upstream and the reply back, folding on the way."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from fanfold.dialects import DEFAULT_DIALECT, Dialect, Json, find_endpoint
from fanfold.dialects.bodies import TooLargeError, decode_body
from fanfold.engine import Context, Exchange
from fanfold.proxy.headers import TOKEN_HEADER, end_to_end, named_owner
from fanfold.proxy.routing import Router
from fanfold.proxy.sessions import SessionPool
from fanfold.proxy.streams import copying, read_body, read_opening, read_rest, stream_back
from fanfold.unfolded import may_be_conversation, unfolded_notice
from fanfold.upstream import OWNER_HEADER, Upstream

T = TypeVar("T")
Send = Callable[..., Any]  # one call to the request's upstream, given its headers and data
Observer = Callable[[Exchange], object]  # hears of each request that carries a history

log = logging.getLogger("fanfold")

READ_TIMEOUT = 900  # seconds; longer than the SDKs wait, so that they are the ones to give up
_WORKERS = 64  # a turn that waits for a summary holds one
# Set on a request that goes out with the server's key, which its caller must never learn.
USES_SERVER_KEY = web.RequestKey("uses server key", bool)
# Set on a request that is routed by another router than the server's own.
ROUTER = web.RequestKey("router", Router)


class _KeyRefusedError(Exception):
    """The provider refused the server's key. Its message is dropped, since some quote the key."""


class Relay:
    """The proxy's request handler: folds what has a history, and passes the rest through."""

    def __init__(self, context: Context, router: Router, observer: Observer | None) -> None:
        self._context = context
        self._router = router
        self._observer = observer
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="fanfold")
        self._sessions = SessionPool(READ_TIMEOUT)

    async def close(self) -> None:
        await self._sessions.close()
        self._workers.shutdown(wait=False)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        began = time.monotonic()
        response = await self._answer(request)
        # Without the query, which may hold a key.
        path, seconds = request.rel_url.raw_path, time.monotonic() - began
        log.debug("%s %s: %d in %.2f s", request.method, path, response.status, seconds)
        return response

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        endpoint = find_endpoint(request.method, request.path)
        dialect = endpoint.dialect if endpoint else DEFAULT_DIALECT
        if request.headers.get("upgrade", "").lower() == "websocket":
            return error_response(426, "fanfold folds over HTTP, not over a WebSocket.")
        router = request.get(ROUTER, self._router)
        if not (route := router.route(request.rel_url.raw_path_qs, request.headers)):
            return error_response(404, router.explain(), dialect, "not_found_error")
        headers = end_to_end(request.headers)
        owner = named_owner(headers)
        headers.popall(OWNER_HEADER, None)
        if headers.get(TOKEN_HEADER) == self._context.settings.token:  # another is an upstream's
            headers.popall(TOKEN_HEADER, None)
        base, url = route[0], URL(route[1], encoded=True)
        if url.raw_user and "authorization" in headers:
            url = url.with_user(None)  # there is one header for both, and the client's key wins
        send = partial(
            self._sessions.requester(base),
            request.method,
            url,
            allow_redirects=False,
            raise_for_status=_check_key if USES_SERVER_KEY in request else None,
        )
        try:
            if not endpoint:
                return await self._pass_through(request, send, headers)
            headers.popall("accept-encoding", None)  # the reply has to be readable here
            sent = {name.lower(): value for name, value in headers.items()}
            upstream = Upstream(base, str(url), sent, client_limits=router.client_limits)
            with closing(self._context.exchange(endpoint, upstream, owner)) as exchange:
                try:
                    return await self._fold(request, exchange, send, headers)
                except (
                    aiohttp.ClientConnectorError,
                    aiohttp.ConnectionTimeoutError,
                    _KeyRefusedError,
                ):
                    exchange.unreached()
                    raise
        except TooLargeError as error:
            return error_response(413, str(error), dialect, "request_too_large")
        except _KeyRefusedError:
            log.warning("%s refused this server's key", URL(base).host)
            text = "the provider refused this fanfold server's key for the call: tell its operator."
            return error_response(401, text, dialect, "authentication_error")
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text may quote the URL, and a key with it.
            cause = getattr(error, "strerror", None) or type(error).__name__
            text = f"fanfold got no answer from {URL(base).host}: {cause}"
            log.warning("%s", text)
            return error_response(
                504 if isinstance(error, TimeoutError) else 502, text, dialect, "api_error"
            )

    async def _pass_through(
        self, request: web.Request, send: Send, headers: CIMultiDict[str]
    ) -> web.StreamResponse:
        if request.content_length is not None:
            headers["content-length"] = str(request.content_length)
        headers.setdefault("accept-encoding", "identity")
        body: AsyncIterable[bytes] | None = request.content if request.body_exists else None
        copy = bytearray()
        if body and may_be_conversation(request.method, request.path, request.content_type):
            body = copying(request, copy)
        async with send(headers=headers, data=body, auto_decompress=False) as response:
            if copy:
                await self._in_thread(self._tell_if_unfolded, request, copy)
            relayed = end_to_end(response.headers)
            if "content-length" in response.headers:
                relayed["content-length"] = response.headers["content-length"]
            return await stream_back(request, response, relayed, response.content.iter_any())

    def _tell_if_unfolded(self, request: web.Request, copy: bytearray) -> None:
        body, encoding = bytes(copy), request.headers.get("content-encoding", "")
        copy.clear()  # the reply may stream for minutes
        if notice := unfolded_notice(request.path, body, encoding, self._context.settings):
            self._context.tell_once(notice)

    async def _fold(
        self, request: web.Request, exchange: Exchange, send: Send, headers: CIMultiDict[str]
    ) -> web.StreamResponse:
        original = await read_body(request)
        encoding = headers.get("content-encoding", "")
        if encoding or not exchange.prepare_at_once(original):
            await self._in_thread(_prepare, exchange, original, encoding)
        if self._observer:
            self._observer(exchange)
        plain_headers = end_to_end(headers, "content-encoding") if encoding else headers
        while not exchange.answer:
            sent, body = (plain_headers, exchange.body) if exchange.body else (headers, original)
            async with send(headers=sent, data=body) as response:
                reply = exchange.watch(response.status, response.content_type)
                opening = await read_opening(response, reply)
                if exchange.may_retry(reply) and await self._in_thread(exchange.retry, reply):
                    continue
                relayed = end_to_end(response.headers, "content-encoding")
                relayed.update(exchange.headers)
                if not reply.streamed:
                    exchange.finish(reply)
                    return web.Response(status=response.status, headers=relayed, body=opening)
                return await stream_back(
                    request, response, relayed, read_rest(response, exchange, reply, opening)
                )
        return _json(*exchange.answer)

    async def _in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)


def error_response(
    status: int, text: str, dialect: Dialect = DEFAULT_DIALECT, kind: str = "invalid_request_error"
) -> web.Response:
    """An error in the dialect's own format."""
    return _json(status, dialect.error(text, kind))


async def _check_key(response: aiohttp.ClientResponse) -> None:
    if response.status in (401, 403):  # Google quotes a suspended key in a 403
        response.release()
        raise _KeyRefusedError


def _json(status: int, body: Json) -> web.Response:
    encoded = msgspec.json.encode(body)
    return web.Response(status=status, body=encoded, content_type="application/json")


def _prepare(exchange: Exchange, body: bytes, encoding: str) -> None:
    if (decoded := decode_body(body, encoding)) is not None:
        exchange.prepare(decoded)
    else:
        exchange.prepare_unread(len(body))
