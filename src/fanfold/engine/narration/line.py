"""Makes calls that can be dropped at any moment, on an event loop of their own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from functools import cache
from typing import Any, NamedTuple, TypeVar

from fanfold.settings.network import find_proxy

T = TypeVar("T")

_MOST_BYTES = 4_000_000


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: float = 0


class Line:
    """Its thread starts with the first call."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing = asyncio.Event()
        self._lock = threading.Lock()

    def start(self, call: Coroutine[Any, Any, T]) -> Future[T]:
        """Cancelling the future drops the call and closes its connection."""
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._serve, name="fanfold-line", daemon=True).start()
            return asyncio.run_coroutine_threadsafe(call, self._loop)

    def close(self) -> None:
        with self._lock:
            if self._loop and not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._closing.set)

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(self._closing.wait())


async def post(url: str, headers: Mapping[str, str], body: bytes, direct: bool) -> Response:
    """`direct` leaves out any proxy that the environment names."""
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
        return Response(response.status_code, bytes(received), int(wait) if wait.isdecimal() else 0)


def never_connected(error: BaseException | None) -> bool:
    import httpx2

    return isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)


async def call_out(function: Callable[..., T], *arguments: Any) -> T:
    """Someone else's blocking function. One that hangs can't keep the program alive."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="fanfold-summariser", daemon=True).start()
    return await asyncio.wrap_future(future)


@cache
def _certificates() -> Any:
    import httpx2

    return httpx2.create_ssl_context()
