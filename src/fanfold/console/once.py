"""Gives a form one effect, however often it is sent."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web
from cachetools import TTLCache

FIELD = "once"  # the idempotency key, which forms.js puts in every form that it sends
_REPLAYED_FOR = 300  # seconds; an answer may hold a new key, so it isn't kept for long
REMEMBERED_FOR = 86_400
_MOST = 10_000

Action = Callable[[], Awaitable[web.StreamResponse]]
Attempt = asyncio.Task[web.StreamResponse]


class Claims:
    """Remembers which forms have been acted on, in this process."""

    def __init__(self) -> None:
        self._taken: TTLCache[str, bool] = TTLCache(_MOST, REMEMBERED_FOR)

    async def take(self, key: str) -> bool:
        """Whether this is the first claim to the key."""
        first, self._taken[key] = key not in self._taken, True
        return first

    async def release(self, key: str) -> None:
        self._taken.pop(key, None)


class Once:
    """Acts on a form once, and gives its repeats the same answer. A refused one may be retried."""

    def __init__(self) -> None:
        self.claims = Claims()
        self._answers: TTLCache[str, Attempt] = TTLCache(_MOST, _REPLAYED_FOR)

    async def run(
        self, sender: str, path: str, form: Mapping[str, str], action: Action
    ) -> web.StreamResponse:
        """Runs the action to its end even if the sender leaves, as a second click makes them."""
        if not form.get(FIELD):
            return await action()
        key = hashlib.sha256(ascii((sender, path, sorted(form.items()))).encode()).hexdigest()
        if key not in self._answers:
            task = self._answers[key] = asyncio.create_task(self._act(key, action))
            task.add_done_callback(lambda _: _succeeded(task) or self._answers.pop(key, None))
        return _copy(await asyncio.shield(self._answers[key]))

    async def _act(self, key: str, action: Action) -> web.StreamResponse:
        if not await self.claims.take(key):
            raise web.HTTPConflict(text="That was sent already, so it wasn't done again.")
        answer = None
        try:
            return (answer := await action())
        finally:
            if answer is None or answer.status >= 400:
                await self.claims.release(key)


def _succeeded(task: Attempt) -> bool:
    return not (task.cancelled() or task.exception()) and task.result().status < 400


def _copy(answer: web.StreamResponse) -> web.Response:
    """A response can be sent only once."""
    assert isinstance(answer, web.Response)
    copy = web.Response(status=answer.status, headers=answer.headers, body=answer.body)
    copy.cookies.update(answer.cookies)
    return copy
