"""A server in a process of its own, on loopback and with a temporary home."""

import os
import re
import shlex
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_PYTHON = shlex.quote(sys.executable)
_SERVERS = f"{_PYTHON} {shlex.quote(str(Path(__file__).with_name('servers.py')))}"
PROVIDER = f"{_SERVERS} provider {{port}}"
RELAY = f"{_SERVERS} relay {{port}} {{upstream}}"
FANFOLD = f"{_PYTHON} -m fanfold serve --port {{port}} --upstream {{upstream}}"


@dataclass
class Server:
    url: str
    home: Path
    process: subprocess.Popen
    ready: float  # seconds from its start until it took a connection

    def megabytes(self):
        """Resident memory."""
        size = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])
        return int(size) * 1024 / 1e6

    def printed(self, pattern):
        """The first match in its output, once there is one."""
        while not (match := re.search(pattern, (self.home / "output").read_text())):
            assert self.process.poll() is None
            time.sleep(0.01)
        return match[0]

    def stored(self, query):
        """The first value that a query finds in its archive."""
        with closing(sqlite3.connect(self.home / "archive.db")) as db:
            return db.execute(query).fetchone()[0]

    def stop(self):
        self.process.terminate()
        self.process.wait()


@contextmanager
def started(command, upstream=""):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, Path(home, "output").open("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            shlex.split(command.format(port=port, upstream=upstream)),
            env={**os.environ, "FANFOLD_HOME": home, "FANFOLD_OFFLINE": "1"},
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            while not _listens(port):
                if process.poll() is not None:
                    output.seek(0)
                    raise SystemExit(f"{output.read()[-2000:]}\nThis did not start: {command}")
                time.sleep(0.01)
            ready = time.perf_counter() - began
            yield Server(f"http://127.0.0.1:{port}", Path(home), process, ready)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
