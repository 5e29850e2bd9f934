"""The tools that an agent offers its model."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from fanfold.dialects import Json, ToolResult
from fanfold.errors import FanfoldError
from fanfold.recall.pages import RecallPage


class ToolError(FanfoldError):
    """A tool's own failure. The model is told, and the turn goes on."""


class Tool(msgspec.Struct, frozen=True):
    """A tool's declaration and the function that runs it."""

    name: str
    description: str
    schema: Json  # of its arguments
    run: Callable[[dict[str, Any]], Awaitable[str | RecallPage]]
    harmless: bool = False  # runs without asking

    async def call(self, id: str, arguments: dict[str, Any]) -> ToolResult:
        """Runs the tool. Any failure is raised as a `ToolError`."""
        try:
            output = await self.run(arguments)
        except FanfoldError as error:
            raise ToolError(str(error)) from error
        except Exception as error:
            raise ToolError(f"The tool failed: {type(error).__name__}: {error}") from error
        if isinstance(output, RecallPage):
            return ToolResult(id, output.text, attachments=output.attachments)
        return ToolResult(id, output or "(no output)")
