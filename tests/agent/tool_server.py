"""An MCP server for the tests: on standard input and output, or on a port if given one."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def stock(item: str) -> str:
    """How many are left."""
    if item == "ghost":
        raise ValueError("no such item")
    return f"7 of {item} in {os.environ.get('STORE')}; key {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def process(crash: bool = False) -> str:
    """Its process id."""
    return os._exit(1) if crash else str(os.getpid())


server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
