"""The console's chats. Each turn gets a new agent, which reads the history from the archive."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from fanfold.archive.records import Conversation
from fanfold.console.access import Viewer
from fanfold.engine import Compaction, Context
from fanfold.errors import InputError
from fanfold.events import Notice
from fanfold.settings import Settings, override

if TYPE_CHECKING:  # the agent is loaded at the first message, so that the proxy starts quickly
    from fanfold.agent.loop import Agent
    from fanfold.agent.tools import Tool
    from fanfold.console.runs import Run

INSTRUCTIONS = "You are a helpful assistant. Answer plainly, in Markdown where it helps."
_MOST_ENDED = 200  # turns whose last words, such as an error, can still be shown


# Makes the agent for a turn, given the conversation's id if it has one. None passes the chat by.
Kind = Callable[[Viewer, Settings, str | None], Awaitable["Agent | None"]]


class Chats:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.kinds: list[Kind] = []  # chats with other instructions or tools
        self.runs: dict[str, Run] = {}  # the latest of each conversation
        self._troubles: list[Notice] = []  # with the MCP servers
        self._tasks: set[asyncio.Task[None]] = set()
        self._tools: asyncio.Future[Sequence[Tool]] | None = None

    async def agent(self, viewer: Viewer, settings: Settings, id: str | None) -> "Agent":
        """For a turn of this conversation, or of a new one."""
        from fanfold.agent.loop import Agent

        for kind in self.kinds:
            if agent := await kind(viewer, settings, id):
                return agent
        tools = await self._server_tools() if viewer.may_use_tools else ()
        return Agent(
            self.context,
            instructions=INSTRUCTIONS,
            owner=viewer.owner,
            settings=settings,
            tools=tools,
        )

    async def start(self, viewer: Viewer, text: str, model: str = "") -> str:
        """A new chat's id, once its first message is saved."""
        run = self._run(viewer, None, text, model)
        self.runs[id := await run.begun()] = run
        return id

    async def send(self, viewer: Viewer, found: Conversation, text: str | None) -> None:
        """With no text, finish a turn that an error, a stop or a crash has ended."""
        if (run := self.runs.get(found.id)) and not run.task.done():
            raise InputError("a reply is still under way: wait for it, or stop it")
        self.runs.pop(found.id, None)
        run = self.runs[found.id] = self._run(viewer, found, text)
        await run.begun()

    async def compact(self, viewer: Viewer, found: Conversation, focus: str) -> Compaction | None:
        async with await self._resumed(viewer, found) as agent:
            return await agent.compact(focus)

    async def forget(self, id: str) -> None:
        if run := self.runs.pop(id, None):
            await run.stop()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _run(
        self, viewer: Viewer, found: Conversation | None, text: str | None, model: str = ""
    ) -> "Run":
        from fanfold.console.runs import Run

        async def work(run: Run) -> None:
            async with await self._resumed(viewer, found, model) as agent:
                for notice in self._troubles if viewer.may_use_tools else ():
                    run.hear(notice)
                run.agent, agent.questions, agent.listener = agent, run, run.hear
                await (agent.carry_on() if text is None else agent.send(text))

        for id in [id for id, run in self.runs.items() if run.task.done()][:-_MOST_ENDED]:
            del self.runs[id]
        run = Run(work)
        self._keep(run.task)
        return run

    async def _resumed(
        self, viewer: Viewer, found: Conversation | None, model: str = ""
    ) -> "Agent":
        settings = self.context.settings
        if found and not settings.worker_model:
            model = found.model
        settings = override(settings, strategy="summarize", model=model or None)
        agent = await self.agent(viewer, settings, found.id if found else None)
        if found:
            await agent.resume(found.id)
        return agent

    async def _server_tools(self) -> Sequence["Tool"]:
        """The MCP servers start once, and stay up until the console stops."""
        if not self.context.settings.mcp_servers:
            return ()
        if not self._tools:
            self._tools = asyncio.get_running_loop().create_future()
            self._keep(asyncio.create_task(self._hold_servers(self._tools)))
        return await asyncio.shield(self._tools)

    async def _hold_servers(self, ready: "asyncio.Future[Sequence[Tool]]") -> None:
        from fanfold.agent.servers import mcp_tools

        async with mcp_tools(self.context.settings.mcp_servers, self._troubles.append) as tools:
            ready.set_result(tools)
            await asyncio.Future()

    def _keep(self, task: "asyncio.Task[None]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
