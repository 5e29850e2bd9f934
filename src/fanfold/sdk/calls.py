"""What the HTTP clients and the middleware both need to set up a call."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import httpx2

from fanfold.engine import Context, expect
from fanfold.errors import InputError
from fanfold.upstream import Post

AsyncPost = Callable[[str, bytes, Mapping[str, str], float], Coroutine[Any, Any, tuple[int, bytes]]]


def context_of(context: Context | None, settings: Mapping[str, Any]) -> Context:
    """Returns the given context, or a new one with these settings."""
    if context is None:
        return Context(**settings)
    if settings:
        raise InputError(f"{', '.join(settings)} can't be given beside context: set it there")
    return expect("context", context, Context, "a Context")


def on_this_loop(post: AsyncPost) -> Post | None:
    """Wraps `post` so that another thread can run it on this loop. None if that isn't asyncio's."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None

    def blocking(
        url: str, body: bytes, headers: Mapping[str, str], timeout: float
    ) -> tuple[int, bytes]:
        if loop.is_closed():
            raise ConnectionError("the client's event loop has ended")
        call = asyncio.run_coroutine_threadsafe(post(url, body, headers, timeout), loop)
        try:
            return call.result(timeout)
        finally:
            call.cancel()

    return blocking


def with_body(request: httpx2.Request, body: bytes | None) -> httpx2.Request:
    """Copies a request with another body, or returns it unchanged if `body` is None."""
    if body is None:
        return request
    headers, extensions = request.headers.copy(), dict(request.extensions)
    for stale in ("content-length", "transfer-encoding"):
        headers.pop(stale, None)
    return httpx2.Request(
        request.method, request.url, headers=headers, content=body, extensions=extensions
    )


def side_call(
    request: httpx2.Request,
    url: str,
    body: bytes,
    more: Mapping[str, str],
    timeout: float,
) -> httpx2.Request:
    """Makes a request of fanfold's own, with the headers of a client's."""
    call = with_body(request, body)
    call.url = httpx2.URL(url)
    call.headers.pop("idempotency-key", None)  # this is another call, not the same one again
    call.headers.update(more)
    call.extensions["timeout"] = httpx2.Timeout(timeout).as_dict()
    return call
