"""Threads and event loops: work in the background, and bridges between sync and async code."""

import asyncio
import functools
import logging
import math
import threading
import time
from collections.abc import Callable, Coroutine, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("fanfold")

_GATHER = 0.2  # seconds; lets the request that asked get on its way, and batches a burst
_IDLE = 3.0  # seconds, after which the worker ends, so that an unused `Context` can be collected
_PAUSE_EVERY, _PAUSE = 500, 0.0001  # steps; seconds


async def off_loop(work: Callable[P, T], /, *arguments: P.args, **named: P.kwargs) -> T:
    """Runs blocking work on a worker thread. A cancelled caller doesn't wait for it to end."""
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


async def on_daemon_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Runs someone else's blocking function. One that hangs can't keep the program alive."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="fanfold-summariser", daemon=True).start()
    return await asyncio.wrap_future(future)


def with_pauses(start: int, end: int) -> Iterator[int]:
    """Counts like `range`, and lets other threads have the GIL now and then.

    Hashing and compressing release it too briefly for a waiting thread to take it, and each
    release restarts that thread's wait. An event loop could starve for a whole loop of them.
    """
    for at in range(start, end, _PAUSE_EVERY):
        if at > start:
            time.sleep(_PAUSE)
        yield from range(at, min(at + _PAUSE_EVERY, end))


class BackgroundLoop:
    """An event loop for calls that may be cancelled. Its thread starts with the first call."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closing = asyncio.Event()
        self._lock = threading.Lock()

    def start(self, call: Coroutine[Any, Any, T]) -> Future[T]:
        """Cancelling the future drops the call and closes its connection."""
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._serve, name="fanfold-loop", daemon=True).start()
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


class BackgroundWorker:
    """A thread for work that no request should wait for."""

    def __init__(self, when_idle: Callable[[Callable[[], bool]], object]) -> None:
        """`when_idle` is long work. It is given a test that tells it when to stop."""
        self._when_idle = when_idle
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._wake = threading.Condition()
        self._due = math.inf
        self._running = False

    def add(self, key: Hashable, task: Callable[[], object], within: float = _GATHER) -> None:
        """Queues a task, in place of any waiting one with the same key."""
        with self._wake:
            self._waiting[key] = task
            if (due := time.monotonic() + within) < self._due:
                self._due = due
                self._wake.notify()
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, name="fanfold-worker", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._wake:
                busy = self._wake.wait_for(self._is_busy, _IDLE)
            if not busy:
                _run(lambda: self._when_idle(self._is_busy))
                with self._wake:
                    self._running = self._is_busy()
                    if not self._running:
                        return
            with self._wake:
                while (left := self._due - time.monotonic()) > 0:
                    self._wake.wait(left)
                tasks, self._waiting, self._due = list(self._waiting.values()), {}, math.inf
            while tasks:
                _run(tasks.pop(0))

    def _is_busy(self) -> bool:
        return bool(self._waiting)


def _run(task: Callable[[], object]) -> None:
    try:
        task()
    except Exception:
        log.exception("Background work failed.")
