"""Serves the recall tool over MCP's streamable HTTP transport, without sessions."""

import asyncio
from collections.abc import MutableMapping
from importlib import import_module
from typing import Any

from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.engine import Context

Message = MutableMapping[str, Any]  # of ASGI, which the MCP package speaks


async def answer_mcp(request: web.Request, context: Context, owner: str) -> web.Response:
    """Answers one message from a client that may read this owner's folds."""
    if request.method != "POST":  # there is no stream to open, and no session to end
        return web.Response(status=405, headers={"Allow": "POST"})
    # The MCP package is large, so it is loaded for the first client, while streams go on.
    await off_loop(import_module, "fanfold.mcp.server")
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from fanfold.mcp.server import RecallServer

    incoming: asyncio.Queue[Message] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": await request.read()})
    outgoing: list[Message] = []

    async def send(message: Message) -> None:
        outgoing.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": "POST", "path": request.path, "headers": headers}
    server = RecallServer(owner, lambda: context).server
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, incoming.get, send)
    start, *parts = outgoing
    return web.Response(
        status=start["status"],
        headers={name.decode(): value.decode() for name, value in start["headers"]},
        body=b"".join(part.get("body", b"") for part in parts),
    )
