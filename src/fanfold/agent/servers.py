"""Tools from MCP servers, given in the usual `mcpServers` form."""

import asyncio
import hashlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import anyio
import msgspec

from fanfold.agent.tools import Tool, ToolError
from fanfold.errors import InputError
from fanfold.events import Notice
from fanfold.secrets import mask
from fanfold.settings.network import find_proxy

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client import Transport
    from mcp.types import CallToolResult

START_WITHIN = 30.0  # seconds
_LONGEST_NAME = 64
_VARIABLE = re.compile(r"\$\{(\w{1,200})(?::-([^}]{0,1000}))?\}")


class _McpServerConfig(msgspec.Struct):
    """One entry of `mcpServers`."""

    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    cwd: str | None = None
    url: str = ""
    type: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False


@asynccontextmanager
async def mcp_tools(
    servers: Iterable[tuple[str, dict[str, Any]]], report: Callable[[Notice], object]
) -> AsyncIterator[list[Tool]]:
    """Starts the servers concurrently and yields their tools. One that fails is reported."""
    running = [_McpServer(label, written, report) for label, written in servers]
    try:
        listed = await asyncio.gather(*(server.start() for server in running))
        yield _named([tool for tools in listed for tool in tools])
    finally:
        await asyncio.gather(*(server.stop() for server in running))


class _McpServer:
    """One server's client. If the connection ends, the next call starts the server again."""

    def __init__(
        self, label: str, written: dict[str, Any], report: Callable[[Notice], object]
    ) -> None:
        self._label, self._written, self._report = label, written, report
        self._client: Client | None = None
        self._tools: list[Tool] = []
        self._task: asyncio.Task[None] | None = None
        self._started, self._ended = asyncio.Event(), asyncio.Event()

    async def start(self) -> list[Tool]:
        """Starts the server unless it is running or starting, and returns its tools."""
        if not self._task or self._ended.is_set():
            self._started, self._ended, self._client = asyncio.Event(), asyncio.Event(), None
            self._task = asyncio.create_task(self._serve(self._started, self._ended, self._task))
        await self._started.wait()
        return self._tools

    async def stop(self) -> None:
        if self._task:
            if not self._started.is_set():
                self._task.cancel()
            self._ended.set()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _serve(
        self, started: asyncio.Event, ended: asyncio.Event, previous: "asyncio.Task[None] | None"
    ) -> None:
        """Keeps the client open until `ended`. The task that opens a client must close it."""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                if previous:
                    await asyncio.wait([previous])
                async with asyncio.timeout(START_WITHIN) as limit, AsyncExitStack() as stack:
                    config = msgspec.convert(self._written, _McpServerConfig)
                    if not config.disabled:
                        client = await _open(config, stack, errors, ended)
                        self._tools, self._client = await self._list(client), client
                        limit.reschedule(None)
                        started.set()
                        await ended.wait()
            except Exception as error:
                if not started.is_set():  # later, the call that it breaks says so
                    errors.seek(0)
                    last_line = errors.read(100_000).strip().rpartition("\n")[2][:300]
                    cause = mask(f"{_cause(error)}. {last_line}").strip()
                    self._report(Notice(f"The MCP server {self._label} failed: {cause}"))
            finally:
                ended.set()
                started.set()

    async def _list(self, client: "Client") -> list[Tool]:
        tools, cursor = [], None
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                name, run = f"{self._label}__{tool.name}", partial(self._call, tool.name)
                tools.append(Tool(name, tool.description or "", tool.input_schema, run))
            if not (cursor := page.next_cursor):
                return tools

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        from mcp.shared.exceptions import ConnectionClosedError

        await self.start()
        if not self._client:
            raise ToolError("This call was not run: its server has exited, and won't start again.")
        try:
            return _text_of(await self._client.call_tool(name, arguments))
        except ConnectionClosedError:
            self._ended.set()
            raise ToolError(
                "The tool's server exited during this call, so it is unknown whether it took "
                "effect. The server starts again for the next call."
            ) from None


async def _open(
    server: _McpServerConfig, stack: AsyncExitStack, errors: IO[str], ended: asyncio.Event
) -> "Client":
    import httpx2
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    headers = {name: _expanded(value) for name, value in server.headers.items()}
    if server.command:
        # It gets PATH, HOME and the like, and none of the keys in this program's environment.
        parameters = StdioServerParameters(
            command=os.path.expanduser(_expanded(server.command)),
            args=list(map(_expanded, server.args)),
            env={name: _expanded(value) for name, value in server.env.items()},
            cwd=server.cwd,
        )
        transport = stdio_client(parameters, errors)  # type: ignore[arg-type]
    else:
        url = _expanded(server.url)
        route = httpx2.AsyncHTTPTransport(proxy=find_proxy(url))
        connect = partial(httpx2.AsyncClient, transport=route)
        if server.type == "sse":
            transport = sse_client(url, headers, httpx_client_factory=connect)
        else:
            http = connect(headers=headers, timeout=httpx2.Timeout(30, read=None))
            await stack.enter_async_context(http)
            transport = streamable_http_client(url, http_client=http)
    return await stack.enter_async_context(Client(_watched(transport, ended)))


@asynccontextmanager
async def _watched(transport: "Transport", ended: asyncio.Event) -> AsyncIterator[Any]:
    """Wraps a transport so that it sets `ended` when the server closes its side."""
    async with transport as (incoming, outgoing):
        sink, source = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with sink, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sink.send(message)
            ended.set()

        with source:
            relaying = asyncio.create_task(relay())
            try:
                yield source, outgoing
            finally:
                relaying.cancel()


def _text_of(result: "CallToolResult") -> str:
    """Returns a result as text, or raises it as a `ToolError`."""
    texts = [
        getattr(getattr(block, "resource", block), "text", None)
        or getattr(block, "uri", f"[{block.type}: not shown]" * (block.type != "text"))
        for block in result.content
    ]
    if not texts and result.structured_content is not None:
        texts = [msgspec.json.encode(result.structured_content).decode()]
    text = "\n".join(map(str, texts))
    if result.is_error:
        raise ToolError(text or "The tool failed.")
    return text


def _named(offered: list[Tool]) -> list[Tool]:
    """Makes each `server__tool` a valid name of its own, so that allowing one allows no other."""
    tools: dict[str, Tool] = {}
    for tool in offered:
        whole = tool.name
        name = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
        if len(name) > _LONGEST_NAME or name in tools:
            name = f"{name[: _LONGEST_NAME - 7]}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"
        tools[name] = msgspec.structs.replace(tool, name=name)
    return list(tools.values())


def _expanded(value: object) -> str:
    def look_up(match: re.Match[str]) -> str:
        if (found := os.environ.get(match[1], match[2])) is None:
            raise InputError(f"{match[1]} is not set")
        return found

    return _VARIABLE.sub(look_up, str(value))


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not start within {START_WITHIN:g} s"
    return str(error) or type(error).__name__
