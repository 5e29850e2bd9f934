"""Which status a conversation shows. One that a dead process left behind does not count."""

import os
import secrets
import socket
import time
from collections.abc import Sequence

from fanfold.events import Event, Interrupted, Notice, Summarized, Summarizing

Shown = Summarizing | Summarized | Interrupted

LONGEST = 900.0  # seconds; a process on another machine can't be asked whether it still runs
_RUN = secrets.token_hex(4)  # in a container, a restarted process has the same id


def this_process() -> str:
    return f"{_RUN} {os.getpid()} {socket.gethostname()}"


def current_status(events: Sequence[Event]) -> Shown | None:
    """The status to show, from a conversation's events, oldest first."""
    for event in reversed(events):
        if isinstance(event, Shown):
            if isinstance(event, Interrupted) and _continued(events, event):
                return None
            return event if time.time() - event.at < LONGEST and _runs(event.process) else None
        if not str(event):
            break
    return None


def _continued(events: Sequence[Event], since: Event) -> bool:
    return any(event.at > since.at and not isinstance(event, Notice) for event in events)


def _runs(process: str) -> bool:
    run, pid, host = process.split(" ", 2) if process else ("", "0", "")
    if host != socket.gethostname() or int(pid) == os.getpid():
        return host != socket.gethostname() or run == _RUN
    if os.name != "posix":
        return True  # there, signal 0 would end it
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
