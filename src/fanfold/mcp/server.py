"""The MCP server with the recall tool, and its transport on standard input and output."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fanfold.errors import FanfoldError, InputError
from fanfold.recall import tool as recall_tool

if TYPE_CHECKING:
    from fanfold.dialects.attachments import Attachment
    from fanfold.engine import Context
    from fanfold.recall.pages import RecallPage

_VERSION = version("fanfold")


class RecallServer:
    """An MCP server with one tool, recall, for one owner. Only a call asks for the `context`."""

    def __init__(self, owner: str, context: Callable[[], "Context"]) -> None:
        self._owner, self._context = owner, context
        self.server: Server[Any] = Server(
            "fanfold",
            version=_VERSION,
            instructions=recall_tool.INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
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
            page = await anyio.to_thread.run_sync(self._answer, call.name, call.arguments or {})
        except FanfoldError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        attached = map(_content, page.attachments)
        return types.CallToolResult(content=[types.TextContent(text=page.text), *attached])

    def _answer(self, tool: str, arguments: Mapping[str, Any]) -> "RecallPage":
        if tool != recall_tool.NAME:
            raise InputError(f"the only tool here is {recall_tool.NAME}")
        handle = arguments.get("handle", "")
        return self._context().recall_page(handle, arguments, owner=self._owner)


def _content(attachment: "Attachment") -> types.ContentBlock:
    kind, data = attachment.media_type, attachment.base64
    if kind.startswith("image/"):
        return types.ImageContent(data=data, mime_type=kind)
    if kind.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=kind)
    uri = f"fanfold://recall/{quote(attachment.filename, safe='')}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, blob=data, mime_type=kind)
    )
