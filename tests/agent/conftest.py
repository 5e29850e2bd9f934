import asyncio
import os
import time

import pexpect
import pyte
import pytest

from fanfold import Context
from fanfold.agent.connection import Connection
from fanfold.agent.loop import Agent
from fanfold.agent.tools import Tool
from support import MODELS
from support.doors import FANFOLD


class Bench:
    """Agents on one archive and one event loop, with their events and the tools' calls."""

    def __init__(self, provider, runner):
        self.provider, self.run = provider, runner.run
        self.events, self.ran, self.opened = [], [], []
        self.tool = Tool("look", "Looks.", {"type": "object"}, self.look)

    async def look(self, arguments):
        self.ran.append(arguments)
        return f"saw {arguments}"

    def agent(self, dialect="chat", settings=None, **options):
        context = Context.stored(**{"summary_enabled": False, **(settings or {})})
        model = context.settings.model or MODELS[dialect]
        usual = {
            "instructions": "Be brief.",
            "connection": Connection(self.provider.url, dialect, "fake", model),
            "tools": [self.tool],
            "listener": self.events.append,
        }
        self.opened.append(Agent(context, **usual | options))
        return self.opened[-1]

    def heard(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def cancel(self, work, reached):
        """Runs `work` until `reached()`, and cancels it there."""

        async def run():
            task = asyncio.ensure_future(work)
            while not (reached() or task.done()):
                await asyncio.sleep(0.005)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

        self.run(run())


@pytest.fixture
def bench(provider):
    with asyncio.Runner() as runner:
        yield (bench := Bench(provider, runner))
        provider.closing.set()
        for agent in bench.opened:
            runner.run(agent.aclose())
            agent.context.close()


class Terminal:
    """`fanfold chat` in a real pseudo-terminal, and the screen that it draws."""

    def __init__(self, arguments, folder, columns=100):
        self.screen = pyte.Screen(columns, 1000)
        self._rows = {}
        self._stream = pyte.ByteStream(self.screen)
        self._mark = 0
        environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(columns)}
        for name in ("NO_COLOR", "VISUAL", "LINES"):
            environment.pop(name, None)
        self.process = pexpect.spawn(
            FANFOLD[0],
            [*FANFOLD[1:], "chat", *map(str, arguments)],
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


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (path := tmp_path / "project").mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def chat(provider, folder, request):
    def start(*arguments):
        terminal = Terminal(["--upstream", provider.url, "--model", "gpt-5.5", *arguments], folder)
        request.addfinalizer(lambda: terminal.process.close(force=True))
        return terminal

    return start
