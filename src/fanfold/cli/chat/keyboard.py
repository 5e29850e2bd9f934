"""Reads messages and answers. Keys typed during a turn wait for the next message."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output


class _Commands(Completer):
    def __init__(self, offered: Callable[[], Mapping[str, str]]) -> None:
        self._offered = offered

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        for name, meaning in self._offered().items() if typed.startswith("/") else ():
            if name.startswith(typed):
                yield Completion(name, -len(typed), display_meta=meaning)


class _History(InMemoryHistory):
    """Earlier messages come from the archive, so that deleting them there deletes them here."""

    def __init__(self, earlier: Callable[[], Awaitable[list[str]]]) -> None:
        super().__init__()
        self._earlier = earlier

    async def load(self) -> AsyncGenerator[str, None]:
        async for text in super().load():
            yield text
        for text in await self._earlier():
            yield text


class Keyboard:
    """Reads messages and answers, with completion and input history."""

    def __init__(
        self, offered: Callable[[], Mapping[str, str]], earlier: Callable[[], Awaitable[list[str]]]
    ) -> None:
        self._input, self._output = create_input(), create_output()
        self._output.enable_cpr = False  # type: ignore[attr-defined]  # nothing here needs it
        self._session = PromptSession[str](
            [("bold", "> ")],
            multiline=True,
            prompt_continuation="  ",
            key_bindings=_bindings(),
            completer=_Commands(offered),
            history=_History(earlier),
            complete_while_typing=False,
            interrupt_exception=InterruptedError,
            input=self._input,
            output=self._output,
        )

    async def message(self, shown: Callable[[], object]) -> str:
        """Reads a message. Raises EOFError at Ctrl-D, and InterruptedError at Ctrl-C."""

        def after_drawing() -> None:
            asyncio.get_running_loop().call_later(0.05, shown)

        return await self._session.prompt_async(pre_run=after_drawing, handle_sigint=False)

    async def choice(self, question: str, answers: Iterable[str], usual: str) -> str:
        """Reads one of the answers, or the start of one. Ctrl-C stops the turn that asks."""
        session = PromptSession[str](
            input=self._input, output=self._output, interrupt_exception=InterruptedError
        )
        while True:
            try:
                typed = (await session.prompt_async(question, handle_sigint=False)).strip().lower()
            except EOFError:
                return usual
            except InterruptedError:
                raise asyncio.CancelledError from None
            found = [answer for answer in answers if answer.startswith(typed)] if typed else [usual]
            if len(found) == 1:
                return found[0]

    @contextmanager
    def buffering(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Keeps keys off the screen and away from questions, which they could answer by chance."""
        held = get_typeahead(self._input)

        def read() -> None:
            for press in self._input.read_keys():
                if press.key == Keys.ControlC:
                    held.clear()
                    interrupt()
                else:
                    held.append(press)
            if self._input.closed:
                interrupt()

        try:
            with self._input.raw_mode(), self._input.attach(read):
                yield
        finally:
            store_typeahead(self._input, [*held, *get_typeahead(self._input)])

    def cooked_mode(self) -> AbstractContextManager[None]:
        """Puts the terminal in its normal mode, for an editor."""
        return self._input.cooked_mode()


def _bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @bindings.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return bindings
