"""Reads a client's request body, and streams the provider's reply back as it comes."""

import asyncio
import io
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from fanfold.dialects.bodies import MOST_BYTES, TooLargeError
from fanfold.dialects.replies import Reply
from fanfold.engine import Exchange
from fanfold.unfolded import MOST_SEARCHED

HOLD_SECONDS = 2.0  # seconds that a stream's opening events may wait for a refusal


async def read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MOST_BYTES:
        raise TooLargeError
    body = io.BytesIO()  # which grows in place, where joining would need the memory twice
    async for piece in request.content.iter_any():
        if body.tell() + len(piece) > MOST_BYTES:
            raise TooLargeError
        body.write(piece)
    return body.getvalue()


async def copying(request: web.Request, copy: bytearray) -> AsyncIterator[bytes]:
    """Yields a request's body as it comes, and adds its start to `copy`."""
    async for piece in request.content.iter_any():
        if len(copy) < MOST_SEARCHED:
            copy += piece
        yield piece


async def read_opening(response: aiohttp.ClientResponse, reply: Reply) -> bytes:
    """Read until the reply lets its first bytes go, or ends."""
    try:
        async with asyncio.timeout(None) as timeout:
            async for chunk in response.content.iter_any():
                if opening := reply.feed(chunk):
                    return opening
                if reply.streamed and timeout.when() is None:
                    timeout.reschedule(asyncio.get_running_loop().time() + HOLD_SECONDS)
    except TimeoutError:
        if not timeout.expired():
            raise
        reply.begun = True
        return reply.release()
    return reply.end()


async def read_rest(
    response: aiohttp.ClientResponse, exchange: Exchange, reply: Reply, opening: bytes
) -> AsyncIterator[bytes]:
    reply.begun = True
    try:
        yield opening
        async for chunk in response.content.iter_any():
            yield reply.feed(chunk)
        yield reply.end()
    finally:
        exchange.finish(reply)


async def stream_back(
    request: web.Request,
    response: aiohttp.ClientResponse,
    headers: CIMultiDict[str],
    chunks: AsyncIterator[bytes],
) -> web.StreamResponse:
    relayed = web.StreamResponse(status=response.status, headers=headers)
    await relayed.prepare(request)
    try:
        async for chunk in chunks:
            if chunk:
                await relayed.write(chunk)
    except (aiohttp.ClientError, TimeoutError, ConnectionError):
        # Ending it cleanly would pass half a reply off as a whole one.
        if request.transport:
            request.transport.abort()
    return relayed
