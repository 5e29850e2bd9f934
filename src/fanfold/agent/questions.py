"""What an agent may have to ask. The terminal, the console and unattended runs each answer."""

from typing import Literal, Protocol

from fanfold.dialects import ToolCall

Choice = Literal["summarize", "truncate", "clear"]


class Questions(Protocol):
    """The decisions that an agent leaves to its user."""

    async def approve(self, call: ToolCall) -> bool:
        """Whether a tool call may run that the settings don't already allow."""

    async def go_on(self, calls: int) -> bool:
        """Whether to go on after `max_turns` model calls since the user last spoke."""

    async def strategy(self) -> Choice:
        """Chooses how to compact, when the window is full and the strategy is `prompt`."""


class Unattended:
    """Answers when no user is there: it approves nothing, stops at the limit, and summarises."""

    async def approve(self, call: ToolCall) -> bool:
        return False

    async def go_on(self, calls: int) -> bool:
        return False

    async def strategy(self) -> Choice:
        return "summarize"
