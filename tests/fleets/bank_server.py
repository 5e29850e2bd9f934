"""An MCP server whose tool must not run twice. A payment to `limbo` is made, but never answered."""

import asyncio
import sys

from mcp.server import MCPServer

server = MCPServer("bank")


@server.tool()
async def pay(to: str) -> str:
    """Make a payment."""
    with open(sys.argv[1], "a") as book:
        print(to, file=book)
    if to == "limbo":
        await asyncio.sleep(200)
    return f"Paid {to}."


server.run()
