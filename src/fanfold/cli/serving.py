"""What the commands that listen have in common."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    # The loop needs the GIL for every chunk, and must not wait long while a thread folds.
    sys.setswitchinterval(0.001)
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
