"""Sends an `Exchange` over httpx2 and retries it, for the SDK door and the agent."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import timedelta

import httpx2

from fanfold.concurrency import off_loop
from fanfold.dialects.replies import Reply
from fanfold.engine import Exchange

# Sends the request with another body, or as it came if that is None. The response may be unread.
Send = Callable[[bytes | None], httpx2.Response]
AsyncSend = Callable[[bytes | None], Awaitable[httpx2.Response]]

_UNREACHED = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.PoolTimeout,
    httpx2.ProxyError,
    httpx2.UnsupportedProtocol,
)


def send_with_retries(
    exchange: Exchange, request: httpx2.Request, send: Send, peek: bool = True
) -> httpx2.Response:
    """Prepares and sends a request, and returns the final response.

    With `peek`, a stream's first events may cause a retry.
    """
    try:
        exchange.prepare(request.content)
        while not exchange.answer:
            watched = WatchedResponse(exchange, send(exchange.body), peek)
            try:
                watched.open()
                if not exchange.retry(watched.reply):
                    return watched.for_client()
            except BaseException:
                watched.close()
                raise
            watched.response.close()
    except BaseException as error:
        if isinstance(error, _UNREACHED):
            exchange.unreached()
        exchange.close()
        raise
    return _own_answer(exchange, request)


async def asend_with_retries(
    exchange: Exchange, request: httpx2.Request, send: AsyncSend, peek: bool = True
) -> httpx2.Response:
    """The async form of `send_with_retries`."""
    try:
        await off_loop(exchange.prepare, request.content)
        watched = await open_with_retries(exchange, send, peek)
    except BaseException:
        exchange.close()
        raise
    return watched.for_client() if watched else _own_answer(exchange, request)


async def open_with_retries(
    exchange: Exchange,
    send: AsyncSend,
    peek: bool = True,
    in_thread: Callable[..., Awaitable[bool]] = off_loop,
) -> "WatchedResponse | None":
    """Sends a prepared exchange until a response is final. None if fanfold answers instead.

    `in_thread` runs the decision to retry, which may fold and so block.
    """
    while not exchange.answer:
        try:
            watched = WatchedResponse(exchange, await send(exchange.body), peek)
        except _UNREACHED:
            exchange.unreached()
            raise
        try:
            await watched.aopen()
            reply = watched.reply
            if not (exchange.may_retry(reply) and await in_thread(exchange.retry, reply)):
                return watched
        except BaseException:
            await watched.aclose()
            raise
        await watched.response.aclose()
    return None


def _own_answer(exchange: Exchange, request: httpx2.Request) -> httpx2.Response:
    assert exchange.answer
    exchange.close()
    status, body = exchange.answer
    return httpx2.Response(status, json=body, request=request)


class WatchedResponse(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A response that the exchange reads as it goes by. Iterating it yields the client's bytes."""

    def __init__(self, exchange: Exchange, response: httpx2.Response, peek: bool) -> None:
        self.response = response
        kind = response.headers.get("content-type", "")
        self.reply: Reply = exchange.watch(response.status_code, kind)
        self.reply.begun = self.reply.streamed and not peek
        self._exchange = exchange
        self._opening = b""
        self._finished = False
        self._read_whole = not self.reply.streamed and ("json" in kind or not response.is_success)
        self._chunks = response.iter_bytes()
        self._achunks = response.aiter_bytes()

    @property
    def elapsed(self) -> timedelta:
        """The response's duration, which httpx2 asks its stream for."""
        return self.response.elapsed

    def open(self) -> None:
        """Reads until the reply releases its first bytes, or ends."""
        if self._read_whole:
            self._feed(self.response.read())
            self._feed(None)
        else:
            while not self.reply.begun and self._feed(next(self._chunks, None)):
                pass

    async def aopen(self) -> None:
        if self._read_whole:
            self._feed(await self.response.aread())
            self._feed(None)
        else:
            while not self.reply.begun and self._feed(await anext(self._achunks, None)):
                pass

    def for_client(self) -> httpx2.Response:
        """Builds the response that the client gets. Closing it finishes the exchange."""
        response = self.response
        response.headers.update(self._exchange.headers)
        if self._read_whole and not self.reply.streamed:
            self._finish()
            return response
        self.reply.begun = True
        stale = (b"content-encoding", b"content-length")
        return httpx2.Response(
            response.status_code,
            headers=[pair for pair in response.headers.raw if pair[0].lower() not in stale],
            stream=self,
            request=response.request,
            extensions=response.extensions,
            history=response.history,
        )

    def __iter__(self) -> Iterator[bytes]:
        yield self._opening
        if not self._read_whole:
            for chunk in self._chunks:
                yield self.reply.feed(chunk)
            yield self.reply.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._opening
        if not self._read_whole:
            async for chunk in self._achunks:
                yield self.reply.feed(chunk)
            yield self.reply.end()

    def close(self) -> None:
        self._finish()
        self.response.close()

    async def aclose(self) -> None:
        self._finish()
        await self.response.aclose()

    def _feed(self, chunk: bytes | None) -> bool:
        """Buffers a chunk, or ends the body at None. Returns whether more may come."""
        self._opening += self.reply.end() if chunk is None else self.reply.feed(chunk)
        return chunk is not None

    def _finish(self) -> None:
        if not self._finished:
            self._finished = True
            self._exchange.finish(self.reply)
            self._exchange.close()
