"""The recall tool as a model sees it. This module is quick to import."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.dialects import Dialect

NAME = "recall"
DESCRIPTION = (
    "Get back earlier messages of this conversation that were folded out of your context: what "
    "the user said, files that were read or edited, commands and their output. Search with "
    "`query`, or read one message exactly with `ref`. Files may have changed since."
)
# An MCP server's own. Clients that defer a tool show this in its place.
INSTRUCTIONS = "Recalls the messages that fanfold folded out of this conversation."
MCP_PATH = "/fanfold/mcp"


def schema(handle: bool = False) -> dict[str, Any]:
    """With `handle` the model names the conversation, by the handle in its fold."""
    properties: dict[str, Any] = {
        "query": {"type": "string", "description": "Words, a name, a path or an exact string."},
        "ref": {"type": "string", "description": "One message, such as m42, to read in full."},
        "page": {"type": "integer", "minimum": 1, "description": "For the rest of a long answer."},
    }
    if not handle:
        return {"type": "object", "properties": properties}
    about = "The handle in the fold's first line. It starts with fold-."
    properties = {"handle": {"type": "string", "description": about}, **properties}
    return {"type": "object", "properties": properties, "required": ["handle"]}


def definition(dialect: "Dialect") -> dict[str, Any]:
    """An entry for a request's `tools`."""
    return dialect.tool_declaration(NAME, DESCRIPTION, schema())
