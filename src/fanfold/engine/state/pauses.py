"""Lets other threads in during a long loop of hashing or compressing.

Such calls free the interpreter, but too briefly for a waiting thread to take it, and each restarts
the wait after which that thread would be given it. An event loop could starve for the whole loop.
"""

import time
from collections.abc import Iterator

_EVERY = 500  # steps
_PAUSE = 0.0001  # seconds


def with_pauses(start: int, end: int) -> Iterator[int]:
    for at in range(start, end, _EVERY):
        if at > start:
            time.sleep(_PAUSE)
        yield from range(at, min(at + _EVERY, end))
