"""Chat turns in progress, which outlive the page that began them."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from fanfold.agent.events import AgentEvent, Calling, Silent, Text, ToolAsked, ToolEnded
from fanfold.agent.loop import Agent
from fanfold.agent.questions import Choice
from fanfold.console.messages import format_arguments
from fanfold.errors import FanfoldError
from fanfold.events import Notice
from fanfold.prompts import ToolCall

log = logging.getLogger("fanfold")


class Question(NamedTuple):
    """A yes-or-no question that a turn waits on: whether to run a tool, or to go on."""

    id: str  # so that a late click can't answer the next question
    answer: "asyncio.Future[bool]"
    tool: str = ""
    arguments: str = ""
    calls: int = 0  # with no tool, `max_turns` has been reached


class ChatTurn:
    """One running turn: its unsaved output, and the questions that it asks."""

    def __init__(self, work: Callable[["ChatTurn"], Awaitable[object]]) -> None:
        self.agent: Agent | None = None
        self.conversation: str | None = None
        self.draft = ""  # the reply so far
        self.position = 0  # that it will have in the history
        self.question: Question | None = None
        self.tool = ""  # that is running
        self.silence = ""  # says that the provider sends nothing
        self.length = 0  # of the history, once the turn has ended
        self.notices: list[str] = []
        self.failure: FanfoldError | None = None
        self.version = self.saved = secrets.token_hex(4)  # of anything, and of the archive's part
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(self._execute(work))
        self.task.add_done_callback(lambda _: self._notify())

    async def wait_for_change(self, version: str, seconds: float) -> None:
        """Waits up to `seconds` for the turn to differ from this version."""
        if version == self.version and not self.task.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), seconds)

    async def wait_until_started(self) -> str:
        """Waits until the user's message is saved, and returns the conversation's id.

        Raises the error that prevented it.
        """
        while not (self.position or self.task.done()):
            await self._changed.wait()
        if not self.conversation:
            self.task.cancel()
            failure, self.failure = self.failure, None
            raise failure or FanfoldError("the turn ended before it could begin")
        return self.conversation

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])

    def on_event(self, event: AgentEvent) -> None:
        match event:
            case Text(text=text):
                self.draft += text
            case Calling() if self.agent:
                self.conversation = self.agent.conversation
                self.draft, self.position = "", len(self.agent.history.entries)
            case Silent():
                self.silence = str(event)
            case ToolAsked(call=call):
                self.tool = call.name
            case ToolEnded():
                self.tool = ""
            case Notice(text=text, conversation=None):  # the others are in the archive
                self.notices.append(text)
        self._notify(saved=not isinstance(event, Text))

    async def approve(self, call: ToolCall) -> bool:
        # Nothing in what a person allows may be invisible, or reorder the text around it.
        text = format_arguments(call.arguments)
        shown = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
        return await self._ask(call.name, shown)

    async def go_on(self, calls: int) -> bool:
        return await self._ask(calls=calls)

    async def strategy(self) -> Choice:
        return "summarize"

    async def _ask(self, tool: str = "", arguments: str = "", calls: int = 0) -> bool:
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.question = Question(secrets.token_hex(8), answer, tool, arguments, calls)
        self._notify()
        try:
            return await answer
        finally:
            self.question = None
            self._notify()

    async def _execute(self, work: Callable[["ChatTurn"], Awaitable[object]]) -> None:
        try:
            await work(self)
        except FanfoldError as error:
            self.failure = error
        except Exception:
            log.exception("A chat turn failed.")
            self.failure = FanfoldError("something went wrong in fanfold; its log has the details")
        finally:
            self.length = len(self.agent.history.entries) if self.agent else 0
            self.agent = None  # it holds the whole history, and this object outlives the turn

    def _notify(self, saved: bool = True) -> None:
        self.version = secrets.token_hex(4)
        self.saved = self.version if saved else self.saved
        self._changed.set()
        self._changed = asyncio.Event()
