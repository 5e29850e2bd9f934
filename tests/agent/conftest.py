import asyncio

import pytest

from fanfold import Context
from fanfold.agent.connection import Connection
from fanfold.agent.loop import Agent
from fanfold.agent.tools import Tool
from support import MODELS
from support.terminal import Terminal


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
