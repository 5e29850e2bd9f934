"""Histories that the provider holds. A request then has only what is new, and can't be folded."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import FIFOCache

from fanfold.dialects.request import Request

_REMEMBERED = 10_000


class ProviderThreadSize(NamedTuple):
    tokens: int
    due: int  # where a fold is


class ProviderThreadSizes:
    """Follows Messages' threads from reply to reply, to know when one needs a fold."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._sizes = FIFOCache[tuple[str, str], ProviderThreadSize](_REMEMBERED)
        self._lock = threading.Lock()

    def find(self, owner: str, request: Request) -> ProviderThreadSize | None:
        """What this request continues. If that is unknown, the user is told what to do."""
        previous = request.dialect.previous_reply(request.fields)
        with self._lock:
            size = self._sizes.get((owner, previous)) if previous else None
        if not size:
            self._tell(request.dialect.stored_notice)
        return size

    def note(self, owner: str, reply: str, size: ProviderThreadSize) -> None:
        with self._lock:
            self._sizes[owner, reply] = size
