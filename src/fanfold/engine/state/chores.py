"""A background thread for work that no request should wait for."""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable

log = logging.getLogger("fanfold")

_GATHER = 0.2  # seconds; lets the request that asked get on its way, and batches a burst
_LULL = 3.0  # after this the thread ends, so that an unused `Context` can be collected


class Chores:
    def __init__(self, in_a_lull: Callable[[Callable[[], bool]], object]) -> None:
        """`in_a_lull` is long work. It is given a test that tells it when to give way."""
        self._in_a_lull = in_a_lull
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._wake = threading.Condition()
        self._due = math.inf
        self._running = False

    def add(self, key: Hashable, chore: Callable[[], object], within: float = _GATHER) -> None:
        """A chore replaces a waiting one with the same key."""
        with self._wake:
            self._waiting[key] = chore
            if (due := time.monotonic() + within) < self._due:
                self._due = due
                self._wake.notify()
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, name="fanfold-chores", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._wake:
                busy = self._wake.wait_for(self._is_busy, _LULL)
            if not busy:
                _run(lambda: self._in_a_lull(self._is_busy))
                with self._wake:
                    self._running = self._is_busy()
                    if not self._running:
                        return
            with self._wake:
                while (left := self._due - time.monotonic()) > 0:
                    self._wake.wait(left)
                chores, self._waiting, self._due = list(self._waiting.values()), {}, math.inf
            while chores:
                _run(chores.pop(0))

    def _is_busy(self) -> bool:
        return bool(self._waiting)


def _run(chore: Callable[[], object]) -> None:
    try:
        chore()
    except Exception:
        log.exception("Background work failed.")
