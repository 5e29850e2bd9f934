"""Notices that a provider has gone quiet."""

import asyncio
from collections.abc import Callable

from fanfold.agent.events import Silent

SILENT_AFTER = 60.0  # seconds


class SilenceTimer:
    """Reports when it has run for `SILENT_AFTER`, and again when that silence ends."""

    def __init__(self, report: Callable[[Silent], None]) -> None:
        self._report = report
        self._timer: asyncio.TimerHandle | None = None
        self._silent = False

    def restart(self) -> None:
        self.stop()
        self._timer = asyncio.get_running_loop().call_later(SILENT_AFTER, self._expire)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._silent:
            self._silent = False
            self._report(Silent(ended=True))

    def _expire(self) -> None:
        self._silent = True
        self._report(Silent())
