"""Which status a conversation shows. One that a dead process left behind does not count."""

import os
import secrets
import socket
import time
from collections.abc import Sequence

from fanfold.events import Compacted, Event, Interrupted, Resumed, Summarized, Summarizing

Shown = Summarizing | Summarized | Interrupted

LONGEST = 900.0  # seconds; a process on another machine can't be asked whether it still runs

_present: set[str] = set()


class ProcessToken:
    """Signs statuses. A process id is not enough: in a container, a restart gets the same one."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(4)

    def sign(self) -> str:
        _present.add(self._token)
        return f"{self._token} {os.getpid()} {socket.gethostname()}"

    def close(self) -> None:
        _present.discard(self._token)


def current_status(events: Sequence[Event]) -> Shown | None:
    """The status to show, from a conversation's events, oldest first."""
    status: Shown | None = None
    for event in events:
        if isinstance(event, Shown):
            status = event
        elif isinstance(event, Resumed | Compacted if isinstance(status, Interrupted) else Resumed):
            status = None
    return status if status and _stands(status) else None


def _stands(status: Shown) -> bool:
    token, _, place = status.process.partition(" ")
    pid, _, host = place.partition(" ")
    if host != socket.gethostname():
        return time.time() - status.at < LONGEST
    if int(pid) == os.getpid():
        return token in _present
    if os.name != "posix":  # there, signal 0 would end the process
        return time.time() - status.at < LONGEST
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
