"""The recall tool as a model sees it. This module is quick to import."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fanfold.dialects import Dialect
    from fanfold.dialects.request import Request
    from fanfold.items import Item

NAME = "recall"
DESCRIPTION = (
    "Get back earlier messages of this conversation that were folded out of your context: what "
    "the user said, files that were read or edited, commands and their output. Search with "
    "`query`, or read one message exactly with `ref`. Files may have changed since."
)
_DECLARED = rb'"((?:[\w.-]{0,40}fanfold[\w.-]{1,3})?recall)"|(mcp__fanfold)\b'


def offered_as(request: "Request", lead: "list[Item]") -> str | None:
    """The name under which a request offers the tool."""
    declared = [item.raw for item in lead if item.has("opaque")]
    for raw in (bytes(request.fields.raw.get("tools", b"")), *declared):
        if match := re.search(_DECLARED, raw):
            # Codex announces only the server's name.
            return (match[1] or match[2] + b"__recall").decode()
    return None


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
