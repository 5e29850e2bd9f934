"""A terminal for the chat to run in."""

import os
import time

import pexpect
import pyte

from support.doors import FANFOLD


class Terminal:
    """`fanfold chat` in a real pseudo-terminal, and the screen that it draws."""

    def __init__(self, arguments, folder, columns=100, command=FANFOLD):
        self.screen = pyte.Screen(columns, 1000)
        self._rows = {}
        self._stream = pyte.ByteStream(self.screen)
        self._mark = 0
        environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(columns)}
        for name in ("NO_COLOR", "VISUAL", "LINES"):
            environment.pop(name, None)
        self.process = pexpect.spawn(
            command[0],
            [*command[1:], "chat", *map(str, arguments)],
            env=environment,
            cwd=folder,
            dimensions=(1000, columns),
        )
        self.process.delaybeforesend = None

    @property
    def lines(self):
        for row in self.screen.dirty:  # drawing the whole screen at each look would take seconds
            cells = self.screen.buffer[row]
            self._rows[row] = "".join(cells[x].data for x in range(max(cells, default=-1) + 1))
        self.screen.dirty.clear()
        return [self._rows[row].rstrip() for row in range(self.screen.cursor.y + 1)]

    @property
    def text(self):
        return "\n".join(self.lines)

    def wait(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, self.text
            try:
                self._stream.feed(self.process.read_nonblocking(65536, timeout=0.05))
            except pexpect.TIMEOUT:
                pass
            except pexpect.EOF:
                assert condition(), self.text
        return self

    def see(self, text):
        """Waits for a text below the line where something was last typed."""
        return self.wait(lambda: text in "\n".join(self.lines[self._mark :]))

    def ready(self):
        return self.wait(lambda: self.lines[-1] == ">" and len(self.lines) > self._mark)

    def type(self, keys):
        self._mark = len(self.lines)
        self.process.send(keys)
        return self

    def say(self, text):
        """Sends a message, and waits for the next prompt."""
        return self.ready().type(f"{text}\r").ready()

    def colour_of(self, text):
        row = max(at for at, line in enumerate(self.lines) if text in line)
        return self.screen.buffer[row][self.lines[row].index(text)].fg
