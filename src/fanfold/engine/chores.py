"""A background thread for work that no request should wait for."""

import logging
import threading
import time
from collections.abc import Callable, Hashable

log = logging.getLogger("fanfold")

_GATHER = 0.02  # seconds; lets the request that asked get on its way, and batches a burst
_IDLE = 5.0  # after this the thread ends, so that an unused `Context` can be collected


class Chores:
    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._wake = threading.Condition()
        self._running = False

    def add(self, key: Hashable, chore: Callable[[], object]) -> None:
        """A chore replaces a waiting one with the same key."""
        with self._wake:
            self._waiting[key] = chore
            self._wake.notify()
            if not self._running:
                self._running = True
                threading.Thread(target=self._work, name="fanfold-chores", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._wake:
                self._running = self._wake.wait_for(lambda: bool(self._waiting), _IDLE)
                if not self._running:
                    return
            time.sleep(_GATHER)
            with self._wake:
                chores, self._waiting = list(self._waiting.values()), {}
            while chores:
                try:
                    chores.pop(0)()
                except Exception:
                    log.exception("Background work failed.")
