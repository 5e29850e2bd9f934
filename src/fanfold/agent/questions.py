"""What an agent may have to ask. The terminal, the console and unattended runs each answer."""

from typing import Literal, Protocol

from fanfold.prompts.messages import ToolCall

Choice = Literal["summarize", "truncate", "clear"]


class Questions(Protocol):
    async def approve(self, call: ToolCall) -> bool:
        """May a tool run that the settings don't allow already?"""

    async def go_on(self, calls: int) -> bool:
        """`max_turns` model calls have been made since the user spoke. As many again?"""

    async def strategy(self) -> Choice:
        """The window is full and the strategy is `prompt`."""


class Unattended:
    async def approve(self, call: ToolCall) -> bool:
        return False

    async def go_on(self, calls: int) -> bool:
        return False

    async def strategy(self) -> Choice:
        return "summarize"
