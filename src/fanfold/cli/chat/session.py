"""Connects an agent to the screen and the keyboard."""

import asyncio
import re
import threading
from contextlib import AsyncExitStack, suppress
from typing import cast

import msgspec

from fanfold.agent.events import AgentEvent
from fanfold.agent.questions import Choice
from fanfold.agent.turn_state import is_finished
from fanfold.cli.chat import opening, slash
from fanfold.cli.chat.keyboard import Keyboard
from fanfold.cli.chat.screen import Screen, capitalized
from fanfold.concurrency import off_loop
from fanfold.errors import FanfoldError
from fanfold.events import Notice
from fanfold.folding.analysis.speakers import user_words
from fanfold.models.tokens import count_text
from fanfold.phrases import count
from fanfold.prompts import ToolCall
from fanfold.settings import Settings

_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.DOTALL)
_REPLAYED = 40  # messages
_INPUT_HISTORY = 200


class ChatSession:
    """Runs the messages and commands that are typed, and puts the agent's questions."""

    def __init__(self, settings: Settings, keyboard: Keyboard) -> None:
        self.settings, self.keyboard, self.screen = settings, keyboard, Screen()
        self.earlier_messages: list[str] = []  # the newest first
        self._always_allowed: set[str] = set()
        self._busy = False
        self._pending: list[AgentEvent] = []  # what came while the user had the screen

    async def open(self, stack: AsyncExitStack) -> None:
        loop = asyncio.get_running_loop()

        def notice(event: Notice) -> None:
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(self._on_event, event)

        threading.Thread(target=count_text, args=("loads the vocabulary",), daemon=True).start()
        agents = opening.agents(self.settings, self, self._on_event, notice)
        self.new_agent = await stack.enter_async_context(agents)
        self.agent = self.new_agent()
        stack.push_async_callback(lambda: self.agent.aclose())
        with suppress(FanfoldError):
            self.earlier_messages = await off_loop(self._last_chats_messages)

    async def resume(self, which: str) -> None:
        await opening.resume(self.agent, which)
        history = self.agent.history
        if hidden := max(0, len(history.entries) - _REPLAYED):
            self.screen.note(
                f"… {count(hidden, 'earlier message')}: fanfold show {self.agent.conversation}\n"
            )
        self.screen.replay(map(history.item, range(hidden, len(history.entries))))
        self._offer_to_continue()
        self.screen.measured = await self.agent.measure()

    def offered(self) -> dict[str, str]:
        return slash.offered(begun=bool(self.agent.conversation))

    def before_prompt(self) -> None:
        self._show_pending()
        self.screen.flush()
        self.screen.gauge()

    async def handle(self, text: str) -> None:
        self._busy, measured = True, self.screen.measured
        length = len(self.agent.history.entries)
        self.screen.console.print()
        self._show_pending()
        try:
            if command := _COMMAND.fullmatch(text.strip()):
                await slash.run(self, command[1], command[2] or "")
            else:
                await self.agent.send(text)
        except FanfoldError as error:
            self.screen.flush()
            self.screen.note(capitalized(str(error)), "red")
        except asyncio.CancelledError:
            self.screen.flush()
            self.screen.note("Stopped. Everything so far is saved.", "yellow")
        finally:
            self.screen.flush()
            self._busy = False
        if len(self.agent.history.entries) != length or text.strip() == "/continue":
            self._offer_to_continue()
        if self.screen.measured is measured and self.agent.conversation:
            with suppress(FanfoldError):
                self.screen.measured = await self.agent.measure()

    async def ask(self, question: str, answers: tuple[str, ...] = ("no", "yes")) -> str:
        """Asks the user to choose. Enter gives the first answer."""
        self.screen.flush()
        return await self.keyboard.choice(question, answers, answers[0])

    # The agent's questions

    async def approve(self, call: ToolCall) -> bool:
        if call.name in self._always_allowed:
            return True
        written = msgspec.json.encode(call.arguments)
        if len(written) + len(call.name) + 4 > self.screen.console.width:  # it was cut short
            self.screen.note(msgspec.json.format(written).decode(), "none")
        answer = await self.ask(
            f"Run {call.name}? [y]es, [a]lways, [N]o: ", ("no", "yes", "always")
        )
        if answer == "always":
            self._always_allowed.add(call.name)
        return answer != "no"

    async def go_on(self, calls: int) -> bool:
        made = f"{count(calls, 'model call')} since you last spoke"
        return await self.ask(f"Reached max_turns: {made}. Continue? [y/N] ") == "yes"

    async def strategy(self) -> Choice:
        question = "The window is full. [S]ummarize, [t]runcate or [c]lear? "
        answer = await self.ask(question, ("summarize", "truncate", "clear"))
        self.screen.spin("")
        return cast(Choice, answer)

    def _offer_to_continue(self) -> None:
        history = self.agent.history
        if history.entries and not is_finished(history.item(-1)):
            self.screen.note("The last turn did not finish. /continue finishes it.", "yellow")

    def _on_event(self, event: AgentEvent) -> None:
        self._pending.append(event)
        if self._busy:
            self._show_pending()

    def _show_pending(self) -> None:
        while self._pending:
            self.screen.show(self._pending.pop(0))

    def _last_chats_messages(self) -> list[str]:
        for _, history in opening.recent_chats(self.agent.context):
            newest = range(len(history.entries))[::-1][:_INPUT_HISTORY]
            return list(filter(None, (user_words(history.read(index)[0]) for index in newest)))
        return []
