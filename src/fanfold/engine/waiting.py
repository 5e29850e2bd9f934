"""The engine blocks. This is how async callers wait for it, and how it waits for them."""

import asyncio
import functools
import inspect
import math
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

Summariser = Callable[[str], str | Awaitable[str]]


async def off_loop(work: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
    """Run on a worker thread. A cancelled caller doesn't wait for it to end."""
    import anyio

    # A turn that waits for a summary holds its thread, and must not make others queue for one.
    return await anyio.to_thread.run_sync(
        functools.partial(work, *arguments, **named),
        abandon_on_cancel=True,
        limiter=anyio.CapacityLimiter(math.inf),
    )


def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of a method."""

    @functools.wraps(method)
    async def waiting(*arguments: P.args, **named: P.kwargs) -> T:
        return await off_loop(method, *arguments, **named)

    return waiting


class BlockingSummariser:
    """A caller's summariser, async or not, as a plain function for the narrator's thread."""

    def __init__(self, summarise: Summariser) -> None:
        self._summarise = summarise
        self._loop: asyncio.AbstractEventLoop | None = None

    def use_running_loop(self) -> None:
        """An async client works only on the loop that opened its connections."""
        with suppress(RuntimeError):  # not asyncio
            self._loop = asyncio.get_running_loop()

    def __call__(self, prompt: str) -> str:
        answer, loop = self._summarise(prompt), self._loop
        if not inspect.isawaitable(answer):
            return answer
        if loop and loop.is_running():
            return asyncio.run_coroutine_threadsafe(_awaited(answer), loop).result()
        return asyncio.run(_awaited(answer))


async def _awaited(answer: Awaitable[T]) -> T:
    return await answer
