"""Tools from MCP servers, given in the usual `mcpServers` form."""

import asyncio
import hashlib
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import msgspec

from fanfold.agent.tools import Tool, ToolError
from fanfold.errors import InputError
from fanfold.events import Notice
from fanfold.secrets import mask
from fanfold.settings.network import find_proxy

if TYPE_CHECKING:
    from mcp import Client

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
    loop, closing = asyncio.get_running_loop(), asyncio.Event()
    started = {label: (written, loop.create_future()) for label, written in servers}
    tasks = [
        asyncio.create_task(_serve(label, written, ready, closing, report))
        for label, (written, ready) in started.items()
    ]
    try:
        offered = [(label, tool) for label, (_, ready) in started.items() for tool in await ready]
        yield _named(offered)
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
    finally:
        closing.set()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _serve(
    label: str,
    written: dict[str, Any],
    ready: "asyncio.Future[list[Tool]]",
    closing: asyncio.Event,
    report: Callable[[Notice], object],
) -> None:
    """Keeps one server's client open until `closing`. The task that opens it must close it."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        try:
            async with asyncio.timeout(START_WITHIN) as limit, AsyncExitStack() as stack:
                server = msgspec.convert(written, _McpServerConfig)
                tools = [] if server.disabled else await _list(await _open(server, stack, errors))
                limit.reschedule(None)
                ready.set_result(tools)
                await closing.wait()
        except Exception as error:
            if not closing.is_set():
                errors.seek(0)
                last_line = errors.read(100_000).strip().rpartition("\n")[2][:300]
                cause = mask(f"{_cause(error)}. {last_line}").strip()
                report(Notice(f"The MCP server {label} failed: {cause}"))
        finally:
            if not ready.done():
                ready.set_result([])


async def _open(server: _McpServerConfig, stack: AsyncExitStack, errors: IO[str]) -> "Client":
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
    return await stack.enter_async_context(Client(transport))


async def _list(client: "Client") -> list[Tool]:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            run = partial(_call, client, tool.name)
            tools.append(Tool(tool.name, tool.description or "", tool.input_schema, run))
        if not (cursor := page.next_cursor):
            return tools


async def _call(client: "Client", name: str, arguments: dict[str, Any]) -> str:
    result = await client.call_tool(name, arguments)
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


def _named(offered: list[tuple[str, Tool]]) -> list[Tool]:
    """Names each tool `server__tool`, so that allowing one server's never allows another's."""
    tools: dict[str, Tool] = {}
    for label, tool in offered:
        whole = f"{label}__{tool.name}"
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
