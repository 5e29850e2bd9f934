"""Full-screen programs side by side, in a tmux server of the test's own."""

import re
import subprocess
import tempfile
import time
from pathlib import Path


class Tmux:
    def __init__(self, folder):
        self._folder = folder
        self._scratch = tempfile.TemporaryDirectory()  # a socket's path has to be short
        self._started = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._started:
            self("kill-server")
        self._scratch.cleanup()

    def __call__(self, *words, **options):
        socket = Path(self._scratch.name, "socket")
        command = ["tmux", "-u", "-f", "/dev/null", "-S", socket, *words]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options).stdout

    def pane(self, command, environment):
        variables = {"TERM": "xterm-256color", "LANG": "C.UTF-8", **environment}
        clean = ["env", "-i", *map("=".join, variables.items()), *command]
        place = ["split-window", "-h"] if self._started else ["new", "-d", "-x", "241", "-y", "50"]
        self._started = True
        return Pane(self, self(*place, "-c", self._folder, "-PF", "#D", *clean, check=True).strip())


class Pane:
    def __init__(self, tmux, id):
        self._tmux, self._id = tmux, id

    @property
    def text(self):
        return self._tmux("capture-pane", "-p", "-J", "-t", self._id)

    def expect(self, pattern, timeout=120):
        deadline = time.monotonic() + timeout
        while not (match := re.search(pattern, text := self.text)):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{text}"
            time.sleep(0.2)
        return match

    def enter(self, text):
        """Pastes the text, which may have several lines, and sends it."""
        self._tmux("load-buffer", "-", input=text)
        self._tmux("paste-buffer", "-p", "-t", self._id)
        self.expect(re.escape(text.splitlines()[-1].strip()[-20:]))
        time.sleep(0.3)  # an Enter that comes at once counts as part of the paste
        self.press("Enter")

    def press(self, *keys):
        self._tmux("send-keys", "-t", self._id, *keys)
