"""Histories that the provider holds. A request then has only what is new, and can't be folded."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import FIFOCache

from fanfold.dialects import MESSAGES, Json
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
        if request.dialect is not MESSAGES:
            self._tell(
                "This conversation's history lives on the provider (previous_response_id or "
                "conversation), so it can't be folded. Send the whole history as `input`, with "
                "store=false."
            )
            return None
        previous = str(request.fields["thread"].get("previous_message_id"))
        with self._lock:
            size = self._sizes.get((owner, previous))
        if not size:
            self._tell(
                "This thread began before fanfold saw it, so it is folded only once the provider "
                "finds it too long. Start a new thread, or send the history without `thread`."
            )
        return size

    def note(self, owner: str, reply: str, size: ProviderThreadSize) -> None:
        with self._lock:
            self._sizes[owner, reply] = size


def ask_for_history() -> tuple[int, Json]:
    """On this error, clients send a thread's whole history again, which can be folded."""
    text = "fanfold needs this thread's whole history to fold it. Send it again."
    return 404, MESSAGES.error(text, "not_found_error", "thread_not_found")
