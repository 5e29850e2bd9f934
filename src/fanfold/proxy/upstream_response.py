"""aiohttp closes a connection whose chunks are malformed, but leaves their reader waiting."""

import asyncio

import aiohttp
from aiohttp.connector import Connection


class UpstreamResponse(aiohttp.ClientResponse):
    """Reading it fails as soon as its connection has closed before the body's end."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        await super().start(connection)
        if protocol is not None and not self.content.is_eof() and (closed := protocol.closed):
            closed.remove_done_callback(_acknowledge)  # the connection may have been used before
            closed.add_done_callback(_acknowledge)
            closed.add_done_callback(self._break_off)
            self.content.on_eof(lambda: self._forget(closed))
        return self

    def _forget(self, closed: "asyncio.Future[None]") -> None:
        closed.remove_done_callback(self._break_off)

    def _break_off(self, _: object) -> None:
        if not (self.content.is_eof() or self.content.exception()):
            self.content.set_exception(aiohttp.ClientPayloadError("the reply is malformed"))


def _acknowledge(closed: "asyncio.Future[None]") -> None:
    """Otherwise asyncio logs a reset as an error that nobody has seen."""
    if not closed.cancelled():
        closed.exception()
