"""The console's chats. Each turn gets a new agent, which reads the history from the archive."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from fanfold.archive.records import Conversation
from fanfold.console.access import Viewer
from fanfold.console.status import ConversationStatus
from fanfold.engine import Compaction, Context
from fanfold.errors import InputError
from fanfold.events import Notice
from fanfold.settings import Settings, override

if TYPE_CHECKING:  # the agent is loaded at the first message, so that the proxy starts quickly
    from fanfold.agent.loop import Agent
    from fanfold.agent.tools import Tool
    from fanfold.console.turns import ChatTurn

log = logging.getLogger("fanfold")

INSTRUCTIONS = "You are a helpful assistant. Answer plainly, in Markdown where it helps."
_MOST_ENDED = 200  # turns whose last words, such as an error, can still be shown


class ChatKind(Protocol):
    """Chats that have instructions or tools of their own."""

    async def agent(self, viewer: Viewer, settings: Settings, id: str | None) -> "Agent | None":
        """Makes the agent for a turn, or returns None if the chat is not of this kind."""

    async def moved(self, viewer: Viewer, old: str, new: str) -> None:
        """Hears that a chat goes on as a new conversation, as it does in another dialect."""


class Chats:
    """Starts, tracks and stops the turns of the console's chats."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.kinds: list[ChatKind] = []
        self.turns: dict[str, ChatTurn] = {}  # the latest of each conversation
        self._server_notices: list[Notice] = []  # of the MCP servers that never started
        self._tasks: set[asyncio.Task[None]] = set()
        self._tools: asyncio.Future[Sequence[Tool]] | None = None

    async def agent(self, viewer: Viewer, settings: Settings, id: str | None) -> "Agent":
        """Makes the agent for a turn of this conversation, or of a new one."""
        from fanfold.agent.loop import Agent

        for kind in self.kinds:
            if agent := await kind.agent(viewer, settings, id):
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
        """Starts a chat, and returns its id once the first message is saved."""
        turn = self._start_turn(viewer, None, text, model)
        self.turns[id := await turn.wait_until_started()] = turn
        return id

    async def send(self, viewer: Viewer, found: Conversation, text: str | None, model: str) -> str:
        """Starts a turn, or with no text carries on with the last. Returns the chat's id."""
        if (turn := self.turns.get(found.id)) and not turn.task.done():
            raise InputError("a reply is still under way: wait for it, or stop it")
        self.turns.pop(found.id, None)
        turn = self.turns[found.id] = self._start_turn(viewer, found, text, model)
        if (id := await turn.wait_until_started()) != found.id:
            self.turns.pop(found.id, None)
            self.turns[id] = turn
            for kind in self.kinds:
                await kind.moved(viewer, found.id, id)
        return id

    async def compact(
        self, viewer: Viewer, found: Conversation, focus: str, cancelled: threading.Event
    ) -> Compaction | None:
        async with await self._resumed(viewer, found) as agent:
            return await agent.compact(focus, cancelled)

    async def forget(self, id: str) -> None:
        if turn := self.turns.pop(id, None):
            await turn.stop()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start_turn(
        self, viewer: Viewer, found: Conversation | None, text: str | None, model: str = ""
    ) -> "ChatTurn":
        from fanfold.console.turns import ChatTurn

        async def work(turn: ChatTurn) -> None:
            async with await self._resumed(viewer, found, model) as agent:
                for notice in self._server_notices if viewer.may_use_tools else ():
                    turn.on_event(notice)
                turn.agent, agent.questions, agent.listener = agent, turn, turn.on_event
                await (agent.carry_on() if text is None else agent.send(text))

        for id in [id for id, turn in self.turns.items() if turn.task.done()][:-_MOST_ENDED]:
            del self.turns[id]
        turn = ChatTurn(work)
        self._track_task(turn.task)
        return turn

    async def _resumed(
        self, viewer: Viewer, found: Conversation | None, model: str = ""
    ) -> "Agent":
        settings = override(self.context.settings, strategy="summarize")
        if model := model or (found and ConversationStatus(self.context, found).chosen_model) or "":
            settings = override(settings, model=model, lead_model="", worker_model="")
        agent = await self.agent(viewer, settings, found.id if found else None)
        if found:
            await agent.resume(found.id)
        return agent

    async def _server_tools(self) -> Sequence["Tool"]:
        """The tools of the MCP servers, which start once and run until the console stops."""
        if not self.context.settings.mcp_servers:
            return ()
        if not self._tools:
            self._tools = asyncio.get_running_loop().create_future()
            self._track_task(asyncio.create_task(self._run_servers(self._tools)))
        return await asyncio.shield(self._tools)

    async def _run_servers(self, ready: "asyncio.Future[Sequence[Tool]]") -> None:
        from fanfold.agent.servers import mcp_tools

        def report(notice: Notice) -> None:
            if ready.done():  # a failed restart, which the next call may put right
                log.warning("%s", notice)
            else:
                self._server_notices.append(notice)

        async with mcp_tools(self.context.settings.mcp_servers, report) as tools:
            ready.set_result(tools)
            await asyncio.Future()

    def _track_task(self, task: "asyncio.Task[None]") -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
