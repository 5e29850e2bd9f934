"""Stands in for `systemctl --user`, with the units that fanfold wrote. It runs as a program.

As systemd does, it keeps the socket open, and has each connection that finds no service start one.
`systemd-socket-activate` does the starting.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

STATE = Path(__file__).parent  # each test has a copy of its own
UNITS = Path.home() / ".config/systemd/user"


def setting(unit, name):
    return re.search(rf"^{name}=(.*)", (UNITS / unit).read_text(), re.MULTILINE)[1]


def command_of(unit):
    return shlex.split(setting(unit, "ExecStart").replace("%%", "%").replace("$$", "$"))


def listen(unit):
    host, port = setting(unit, "ListenStream").split(":")
    try:
        listener = socket.create_server((host, int(port)))
    except OSError:
        sys.exit("Job failed.")
    if pid := os.fork():
        return (STATE / "manager.pid").write_text(f"{pid} {port}")
    os.setsid()
    log = os.open(STATE / "service.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for source, target in ((log, 1), (log, 2), (listener.fileno(), 3)):
        os.dup2(source, target)
    more = os.environ.get("SERVICE_FLAGS", "").split()
    environment = {"HOME": os.environ["HOME"], "PATH": os.defpath, "LISTEN_FDS": "1"}
    while STATE.exists():
        activate = ["systemd-socket-activate", *command_of("fanfold-on.service"), *more]
        own_pid = ["sh", "-c", 'export LISTEN_PID=$$; exec "$@"', "-"]
        service = subprocess.Popen([*own_pid, *activate], pass_fds=[3], env=environment)
        (STATE / "service.pid").write_text(str(service.pid))
        service.wait()
    return os._exit(0)


def stop():
    with suppress(FileNotFoundError):
        pid, port = map(int, (STATE / "manager.pid").read_text().split())
        (STATE / "manager.pid").unlink()
        os.killpg(pid, signal.SIGKILL)
        while True:
            with suppress(OSError):
                return socket.create_server(("127.0.0.1", port)).close()
            time.sleep(0.01)
    return None


if __name__ == "__main__":
    _, user, verb, *arguments = sys.argv
    assert user == "--user"
    running = (STATE / "manager.pid").exists()
    if verb == "enable" and not running:
        listen(arguments[-1])
    elif verb in ("stop", "disable"):
        stop()
    elif verb == "is-enabled":
        sys.exit(not running)
    elif verb == "start":
        sys.exit(
            subprocess.call(
                command_of(arguments[0]),
                env={"HOME": os.environ["HOME"], "PATH": os.environ["PATH"]},
            )
        )
