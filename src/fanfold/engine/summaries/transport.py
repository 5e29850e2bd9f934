"""Reaches a summariser: a model over HTTP, or a caller's function."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from fanfold.settings.network import find_proxy

SummaryFunction = Callable[[str], str | Awaitable[str]]

_MOST_BYTES = 4_000_000


class SummaryResponse(NamedTuple):
    status: int
    body: bytes
    retry_after: float = 0


async def post(url: str, headers: Mapping[str, str], body: bytes, direct: bool) -> SummaryResponse:
    """Sends one request. `direct` leaves out any proxy that the environment names."""
    import httpx2

    verify = url.startswith("https") and _certificates()
    proxy = None if direct else find_proxy(url)
    async with (
        httpx2.AsyncClient(timeout=None, trust_env=False, proxy=proxy, verify=verify) as client,
        client.stream("POST", url, headers=dict(headers), content=body) as response,
    ):
        received = bytearray()
        async for chunk in response.aiter_bytes():
            received += chunk
            if len(received) > _MOST_BYTES:
                break
        wait = response.headers.get("retry-after", "")
        return SummaryResponse(
            response.status_code, bytes(received), int(wait) if wait.isdecimal() else 0
        )


def never_connected(error: BaseException | None) -> bool:
    import httpx2

    return isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)


class BlockingSummariser:
    """A caller's summariser, async or not, as a plain function for a summary's thread."""

    def __init__(self, summarise: SummaryFunction) -> None:
        self._summarise = summarise
        self._loop: asyncio.AbstractEventLoop | None = None

    def use_running_loop(self) -> None:
        """Chooses the caller's loop, since an async client works only on the one that opened it."""
        with suppress(RuntimeError):  # not asyncio
            self._loop = asyncio.get_running_loop()

    def __call__(self, prompt: str) -> str:
        answer, loop = self._summarise(prompt), self._loop
        if not inspect.isawaitable(answer):
            return answer
        if loop and loop.is_running():
            return asyncio.run_coroutine_threadsafe(_awaited(answer), loop).result()
        return asyncio.run(_awaited(answer))


async def _awaited(answer: Awaitable[str]) -> str:
    return await answer


@cache
def _certificates() -> Any:
    import httpx2

    return httpx2.create_ssl_context()
