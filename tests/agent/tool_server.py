"""An MCP server for the tests."""

import os

from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def stock(item: str) -> str:
    """How many are left."""
    if item == "ghost":
        raise ValueError("no such item")
    return f"7 of {item} in {os.environ.get('STORE')}; key {os.environ.get('OPENAI_API_KEY')}"


server.run()
