"""The chat in a terminal. The prompt comes first, and the engine loads while the user types."""

import asyncio
import signal
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from fanfold.cli.chat.keyboard import Keyboard
from fanfold.cli.terminal import say
from fanfold.settings import Settings

if TYPE_CHECKING:
    from fanfold.cli.chat.session import ChatSession


class InteractiveChat:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keyboard = Keyboard(self._offered, self._earlier)
        self._stack = AsyncExitStack()
        self._wanted = asyncio.Event()
        self._session: ChatSession | None = None
        self._working: asyncio.Task[None] | None = None

    async def run(self, which: str | None) -> None:
        """Runs the chat until it is ended. `which` names one to resume; empty is the last."""
        self._opening = asyncio.create_task(self._open())
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        async with self._stack:
            try:
                if which is None:
                    say("fanfold chat. /help lists commands, Alt-Enter starts a line, Ctrl-D ends.")
                else:
                    await (await self._ready()).resume(which)
                await self._converse()
            finally:
                self._opening.cancel()
                await asyncio.gather(self._opening, return_exceptions=True)
        if self._session and self._session.agent.conversation:
            say(f"Saved. fanfold chat --resume {self._session.agent.conversation} continues.")

    async def _converse(self) -> None:
        while True:
            if self._session:
                self._session.before_prompt()
            try:
                text = await self._keyboard.message(shown=self._wanted.set)
            except InterruptedError:
                continue
            except EOFError:
                return
            if text.strip() in ("/exit", "/quit"):
                return
            if text.strip():
                self._working = asyncio.create_task(self._work(text))
                with self._keyboard.buffering(self._interrupt):
                    await asyncio.wait([self._working])
                if not self._working.cancelled():
                    self._working.result()

    async def _work(self, text: str) -> None:
        await (await self._ready()).handle(text)

    def _interrupt(self) -> None:
        # Once: a second Ctrl-C must not cut short the saving that the first began.
        if self._working and not self._working.cancelling():
            self._working.cancel()

    async def _ready(self) -> "ChatSession":
        self._wanted.set()
        return await asyncio.shield(self._opening)

    async def _open(self) -> "ChatSession":
        await self._wanted.wait()
        module = await asyncio.to_thread(import_module, "fanfold.cli.chat.session")
        session: ChatSession = module.ChatSession(self._settings, self._keyboard)
        await session.open(self._stack)
        self._session = session
        return session

    def _offered(self) -> dict[str, str]:
        return self._session.offered() if self._session else {}

    async def _earlier(self) -> list[str]:
        await asyncio.wait([self._opening])
        return self._session.earlier_messages if self._session else []
