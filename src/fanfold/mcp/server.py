"""Serves the recall tool over MCP, on standard input and output."""

import threading
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fanfold.errors import FanfoldError, InputError
from fanfold.recall import tool as recall_tool

if TYPE_CHECKING:
    from fanfold.engine import Context


class RecallServer:
    """An MCP server with one tool, recall. The engine is loaded at its first call."""

    def __init__(self, owner: str, given: dict[str, Any]) -> None:
        self._owner, self._given = owner, given
        self._context: Context | None = None
        self._opening = threading.Lock()
        self.server: Server[Any] = Server(
            "fanfold", version=version("fanfold"), on_list_tools=self._list, on_call_tool=self._call
        )

    def run(self) -> None:
        async def serve() -> None:
            async with stdio_server() as (reader, writer):
                await self.server.run(reader, writer, self.server.create_initialization_options())

        anyio.run(serve)

    async def _list(self, *_: object) -> types.ListToolsResult:
        tool = types.Tool(
            name=recall_tool.NAME,
            description=recall_tool.DESCRIPTION,
            input_schema=recall_tool.schema(handle=True),
            annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
        )
        return types.ListToolsResult(tools=[tool])

    async def _call(self, _: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, failed = await anyio.to_thread.run_sync(self._answer, call), False
        except FanfoldError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    def _answer(self, call: types.CallToolRequestParams) -> str:
        from fanfold.engine import Context

        if call.name != recall_tool.NAME:
            raise InputError(f"the only tool here is {recall_tool.NAME}")
        with self._opening:
            self._context = self._context or Context.stored(**self._given)
        arguments = call.arguments or {}
        return self._context.recall(arguments.get("handle", ""), arguments, owner=self._owner)
