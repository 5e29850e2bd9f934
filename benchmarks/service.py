"""The memory of the service that `fanfold on` installs, and the wait when it has to start.

    python benchmarks/service.py

It holds the socket itself, as a service manager does, and waits out the real idle time.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from suite.processes import PROVIDER, Server, started
from suite.traffic import Conversation


def start(listener, home):
    activated = f'exec 3<&{listener.fileno()}; LISTEN_PID=$$ exec "$0" serve --service'
    command = ["bash", "-c", activated, home / "state/on/launcher"]
    process = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL)
    return Server("", home, process, 0)


def send(url, conversation):
    began = time.perf_counter()
    urllib.request.urlopen(f"{url}/v1/messages", conversation.grow().body()).read()
    return time.perf_counter() - began


def turn_on(home, upstream):
    """Returns the base URL that Claude Code is given."""
    (settings := home / ".claude/settings.json").parent.mkdir()
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": upstream}}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    on = [
        sys.executable,
        "-m",
        "fanfold",
        "on",
        "claude",
        "--yes",
        "--no-service",
        f"--port={port}",
    ]
    variables = {"HOME": str(home), "FANFOLD_HOME": str(home / "state"), "FANFOLD_OFFLINE": "1"}
    subprocess.run(on, env=variables | {"PATH": os.defpath}, stdout=subprocess.DEVNULL, check=True)
    return port, json.loads(settings.read_text())["env"]["ANTHROPIC_BASE_URL"]


def main():
    with tempfile.TemporaryDirectory() as folder, started(PROVIDER) as provider:
        port, url = turn_on(home := Path(folder), provider.url)
        with socket.create_server(("127.0.0.1", port)) as listener:
            service = start(listener, home)
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/fanfold/on").read()
                time.sleep(3)
                print(f"started, before any conversation: {service.megabytes():.0f} MB")
                send(url, Conversation("messages", 40_000))
                time.sleep(3)
                print(f"after a request of 40 kB: {service.megabytes():.0f} MB")
                long = Conversation("messages", 2_000_000)
                warm = [send(url, long) for _ in range(3)][-1]
                print(f"after a folded conversation of 2 MB: {service.megabytes():.0f} MB")
                began = time.monotonic()
                service.process.wait()
                print(f"idle for {time.monotonic() - began:.0f} s: no process, 0 MB")
                before, service = os.times(), start(listener, home)
                print(f"its next request: {send(url, long):.2f} s, against {warm:.2f} s")
                service.stop()
                spent = sum(os.times()[2:4]) - sum(before[2:4])
                print(f"processor time to start, answer it and end: {spent:.1f} s")
            finally:
                service.stop()


if __name__ == "__main__":
    main()
