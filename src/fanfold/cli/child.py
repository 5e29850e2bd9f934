"""Runs a client as if the shell had: the terminal, the signals and the exit status are its own."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

_SETTLE = 0.1  # seconds in which a Ctrl-Z that stopped the client stops this process too
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_RELAYED = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


async def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run the command, and return its exit status as a shell would give it."""
    early: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def relay(number: int, _: object) -> None:
        if not child:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not _has_keyboard():
            with suppress(ProcessLookupError):  # the terminal has told the whole group otherwise
                os.kill(child.pid, number)

    # Under nohup a signal is ignored, and the client has to inherit that.
    numbers = [getattr(signal, name) for name in _RELAYED if hasattr(signal, name)]
    before = {n: signal.signal(n, relay) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = await asyncio.to_thread(_wait, child)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _wait(child: "subprocess.Popen[bytes]") -> int:
    if sys.platform == "win32":
        return child.wait()
    stopped = False
    while True:
        changes = os.WUNTRACED | os.WCONTINUED | (os.WNOHANG if stopped else 0)
        changed, status = os.waitpid(child.pid, changes)
        if changed and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            child.returncode = os.waitstatus_to_exitcode(status)
            return child.returncode
        if not changed and _has_keyboard():
            os.kill(os.getpid(), signal.SIGSTOP)  # it suspended only itself; the shell waits for us
        if stopped := bool(changed) and os.WIFSTOPPED(status):
            time.sleep(_SETTLE)


def _has_keyboard() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
