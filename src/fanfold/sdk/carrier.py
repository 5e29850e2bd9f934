"""Drives an `Exchange` with httpx2 responses, for the HTTP clients and the middleware alike."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import timedelta

import httpx2

from fanfold.concurrency import off_loop
from fanfold.dialects.replies import Reply
from fanfold.engine import Exchange

# Sends the request with another body, or as it came if that is None. The response may be unread.
Send = Callable[[bytes | None], httpx2.Response]
AsyncSend = Callable[[bytes | None], Awaitable[httpx2.Response]]

_UNREACHED = (httpx2.ConnectError, httpx2.ConnectTimeout)


def carry(
    exchange: Exchange, request: httpx2.Request, send: Send, peek: bool = True
) -> httpx2.Response:
    """The response to give the SDK. With `peek`, a stream's first events may cause a retry."""
    try:
        exchange.prepare(request.content)
        while not exchange.answer:
            passage = _Passage(exchange, send(exchange.body), peek)
            try:
                passage.open()
                if not exchange.retry(passage.reply):
                    return passage.hand_over()
            except BaseException:
                passage.close()
                raise
            passage.response.close()
    except BaseException as error:
        if isinstance(error, _UNREACHED):
            exchange.unreached()
        exchange.close()
        raise
    return _own_answer(exchange, request)


async def acarry(
    exchange: Exchange, request: httpx2.Request, send: AsyncSend, peek: bool = True
) -> httpx2.Response:
    try:
        await off_loop(exchange.prepare, request.content)
        while not exchange.answer:
            passage = _Passage(exchange, await send(exchange.body), peek)
            try:
                await passage.aopen()
                reply = passage.reply
                if not (exchange.may_retry(reply) and await off_loop(exchange.retry, reply)):
                    return passage.hand_over()
            except BaseException:
                await passage.aclose()
                raise
            await passage.response.aclose()
    except BaseException as error:
        if isinstance(error, _UNREACHED):
            exchange.unreached()
        exchange.close()
        raise
    return _own_answer(exchange, request)


def _own_answer(exchange: Exchange, request: httpx2.Request) -> httpx2.Response:
    assert exchange.answer
    exchange.close()
    status, body = exchange.answer
    return httpx2.Response(status, json=body, request=request)


class _Passage(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """One response on its way past the exchange. For a stream, the body that the SDK gets."""

    def __init__(self, exchange: Exchange, response: httpx2.Response, peek: bool) -> None:
        self.response = response
        kind = response.headers.get("content-type", "")
        self.reply: Reply = exchange.watch(response.status_code, kind)
        self.reply.begun = self.reply.streamed and not peek
        self._exchange = exchange
        self._opening = b""
        self._ended = False
        self._read_whole = not self.reply.streamed and ("json" in kind or not response.is_success)
        self._chunks = response.iter_bytes()
        self._achunks = response.aiter_bytes()

    @property
    def elapsed(self) -> timedelta:
        """httpx2 asks a response's stream for this."""
        return self.response.elapsed

    def open(self) -> None:
        """Read until the reply lets its first bytes go, or ends."""
        if self._read_whole:
            self._take(self.response.read())
            self._take(None)
        else:
            while not self.reply.begun and self._take(next(self._chunks, None)):
                pass

    async def aopen(self) -> None:
        if self._read_whole:
            self._take(await self.response.aread())
            self._take(None)
        else:
            while not self.reply.begun and self._take(await anext(self._achunks, None)):
                pass

    def hand_over(self) -> httpx2.Response:
        response = self.response
        response.headers.update(self._exchange.headers)
        if self._read_whole and not self.reply.streamed:
            self._end()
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
        self._end()
        self.response.close()

    async def aclose(self) -> None:
        self._end()
        await self.response.aclose()

    def _take(self, chunk: bytes | None) -> bool:
        """Whether more may come."""
        self._opening += self.reply.end() if chunk is None else self.reply.feed(chunk)
        return chunk is not None

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self._exchange.finish(self.reply)
            self._exchange.close()
