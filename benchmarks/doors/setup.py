"""`on`, `doctor` and `off` for every client, in a new user's home and with no service manager."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from suite import timer
from suite.processes import FANFOLD, PROVIDER, started
from suite.table import Row

from fanfold.setup.clients import CLIENTS


def rows():
    (user := Path("user").absolute()).mkdir()
    with started(PROVIDER) as provider, started(FANFOLD, provider.url) as server:
        # None of this shell's variables, which may name the real clients' folders.
        variables = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        variables |= {"HOME": user, "PATH": "", "FANFOLD_HOME": server.home, "FANFOLD_OFFLINE": "1"}

        def python(*arguments):
            command = [sys.executable, *arguments]
            done = subprocess.run(command, env=variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        port = server.url.rpartition(":")[2]
        commands = [
            ("-c", ""),
            ("-m", "fanfold", "on", *CLIENTS, "--yes", "--no-service", "--port", port),
            ("-m", "fanfold", "doctor"),
            ("-m", "fanfold", "off", "--yes"),
        ]
        rounds = [[timer.once(python, *command) for command in commands] for _ in range(5)]
    bare, *others = map(median, zip(*rounds, strict=True))
    for command, seconds in zip(commands[1:], others, strict=True):
        size = f"{len(CLIENTS)} clients"
        yield Row("setup", f"`fanfold {command[2]}`", size, seconds, bare, "bare Python")
