"""Works around aiohttp, which leaves a reader waiting after a malformed chunk."""

import asyncio

import aiohttp
from aiohttp.connector import Connection


class UpstreamResponse(aiohttp.ClientResponse):
    """A response whose reader fails as soon as its connection closes before the body's end."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        await super().start(connection)
        if protocol is not None and not self.content.is_eof() and (closed := protocol.closed):
            closed.remove_done_callback(
                _retrieve_exception
            )  # the connection may have been used before
            closed.add_done_callback(_retrieve_exception)
            closed.add_done_callback(self._fail_reader)
            self.content.on_eof(lambda: self._forget(closed))
        return self

    def _forget(self, closed: "asyncio.Future[None]") -> None:
        closed.remove_done_callback(self._fail_reader)

    def _fail_reader(self, _: object) -> None:
        if not (self.content.is_eof() or self.content.exception()):
            self.content.set_exception(aiohttp.ClientPayloadError("the reply is malformed"))


def _retrieve_exception(closed: "asyncio.Future[None]") -> None:
    """Marks a connection reset as seen, or asyncio would log it as an error."""
    if not closed.cancelled():
        closed.exception()
