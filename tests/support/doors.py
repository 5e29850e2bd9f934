"""Ways to start fanfold: on a thread for speed, or as a process for signals and restarts."""

import asyncio
import contextlib
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

FANFOLD = [sys.executable, "-c", "import sys; from fanfold.cli import main; sys.exit(main())"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


def wait_for(condition, timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting for a condition"
        time.sleep(0.005)
    return value


@contextlib.contextmanager
def on_thread(manager):
    """Holds an async context manager open on an event loop of its own, and yields its value."""
    entered, leave = Future(), Future()

    async def hold():
        try:
            async with manager as value:
                entered.set_result(value)
                await asyncio.wrap_future(leave)
        except BaseException as failure:
            if entered.done():
                raise
            entered.set_exception(failure)

    thread = threading.Thread(target=asyncio.run, args=[hold()], daemon=True)
    thread.start()
    try:
        yield entered.result(60)
    finally:
        leave.set_result(None)
        thread.join(60)


class Proxy:
    """A proxy in this process. `archive` is a path or None; the rest are settings."""

    def __init__(self, archive, **settings):
        from fanfold.engine import Context
        from fanfold.proxy.server import running

        self.archive = archive
        self.context = Context(archive=archive, **settings)
        self._stack = contextlib.ExitStack()
        self._stack.callback(self.context.close)
        self.url = self._stack.enter_context(on_thread(running(self.context, port=0)))

    def stop(self):
        self._stack.close()


class Process(subprocess.Popen):
    """A fanfold command in a process of its own. `log` is all that it has printed so far."""

    def __init__(self, *arguments, command=FANFOLD, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            super().__init__([*command, *map(str, arguments)], **options)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        """The address that a server printed, once it has."""

        def printed():
            assert self.poll() is None, self.log
            return re.search(r"http://127\.0\.0\.1:\d+(?=\D)", self.log)

        return wait_for(printed)[0]

    def stop(self):
        self.kill()
        self.wait()
        self._folder.cleanup()
