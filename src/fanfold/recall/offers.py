"""Finds out whether a request offers the recall tool, and how its model can call it."""

import re
from collections.abc import Iterator, Sequence

from fanfold.dialects.offered_tools import OfferedTool, hosted_servers, offered_tools
from fanfold.dialects.request import Request
from fanfold.items import Item
from fanfold.recall.tool import DESCRIPTION, INSTRUCTIONS, MCP_PATH, NAME

_DESCRIBED = DESCRIPTION[:60]  # clients shorten descriptions, and add to them
_HINTS = (NAME.encode(), b"fanfold", _DESCRIBED.encode())
_FIELDS = ("tools", "functions", "mcp_servers")
_MCP_NAME = re.compile(rf"\bmcp__([\w-]{{1,100}})__{NAME}\b")
_CLAUDE_SEARCH = "ToolSearch"
_CLAUDE_LIST = re.compile(r"^The following deferred tools are (.*)((?:\n[\w.-]+$)+)", re.MULTILINE)
_CLAUDE_SERVER = re.compile(rf"^## (.{{1,100}})\n{re.escape(INSTRUCTIONS)}", re.MULTILINE)
_CODEX_NAMESPACE = re.compile(r"^- (mcp__[\w-]{1,100})(?:: (.*))?$", re.MULTILINE)


def offered_as(request: Request, lead: Sequence[Item], history: Sequence[Item] = ()) -> str | None:
    """The words with which a fold names the tool, such as `recall`. None if it isn't offered.

    `lead` is the leading instructions. Clients announce deferred tools in the `history` too.
    """
    settings = [*lead, *(item for item in history if item.role == "system")]
    fields = b"".join(request.fields.raw.get(name, b"") for name in _FIELDS)
    searches = f'"{_CLAUDE_SEARCH}"'.encode() in fields
    if not (searches or _hints(fields) or any(_hints(item.raw) for item in settings)):
        return None
    tools = offered_tools(request, settings)
    found = (
        *_declared(tools),
        *_hosted(request),
        *_deferred_by_codex(settings, tools),
        *(_deferred_by_claude_code([*lead, *history]) if searches else ()),
    )
    return next(iter(found), None)


def _hints(raw: bytes) -> bool:
    return any(hint in raw for hint in _HINTS)


def _declared(tools: Sequence[OfferedTool]) -> Iterator[str]:
    for tool in tools:
        if tool.name == "exec" and _DESCRIBED in tool.description:  # Codex lists its tools there
            before, _, after = tool.description.partition(_DESCRIBED)
            # Its name heads its description, or else is in the declaration that follows.
            for server in _MCP_NAME.findall(before[-150:])[-1:] or _MCP_NAME.findall(after)[:1]:
                yield f"tools.mcp__{server}__{NAME} inside exec"
        elif _is_ours(tool):
            yield tool.name + " (search for that tool first)" * tool.deferred


def _is_ours(tool: OfferedTool) -> bool:
    """Other programs have tools called recall too, so that name alone says nothing."""
    if _DESCRIBED in tool.description[:300]:
        return True
    by_arguments = len(tool.parameters & {"handle", "query", "ref"}) > 1
    return tool.name.endswith(NAME) and ("fanfold" in tool.name.lower() or by_arguments)


def _hosted(request: Request) -> Iterator[str]:
    for server in hosted_servers(request, NAME):
        if MCP_PATH in server.url or "fanfold" in server.name.lower():
            yield f"{NAME} on the MCP server {server.name}"


def _deferred_by_codex(settings: Sequence[Item], tools: Sequence[OfferedTool]) -> Iterator[str]:
    """Codex names only each server, with its instructions. The newest list counts."""
    lists = [part.text for item in settings for part in item.parts if part.text[:7] == "<tools>"]
    for namespace, about in _CODEX_NAMESPACE.findall(lists[-1]) if lists else ():
        if about.startswith(INSTRUCTIONS) or "fanfold" in namespace.lower():
            name = f"{namespace}__{NAME}"
            in_exec = any(tool.name == "exec" for tool in tools)
            yield f"tools.{name} inside exec" if in_exec else f"{name} (load it with tool_search)"


def _deferred_by_claude_code(items: Sequence[Item]) -> Iterator[str]:
    """Claude Code names the tools that come and go, and each server with its instructions."""
    listed: dict[str, bool] = {}
    ours: set[str] = set()
    for notice in _notices(items):
        ours.update(re.sub(r"[^\w-]", "_", name) for name in _CLAUDE_SERVER.findall(notice))
        for heading, names in _CLAUDE_LIST.findall(notice):
            listed |= dict.fromkeys(_MCP_NAME.findall(names), "no longer" not in heading)
    for server, available in listed.items():
        if available and (server in ours or "fanfold" in server.lower()):
            yield f"mcp__{server}__{NAME} (load it with {_CLAUDE_SEARCH})"


def _notices(items: Sequence[Item]) -> Iterator[str]:
    """What the client itself says, and not the user or a tool."""
    for item in items:
        if item.role != "assistant":
            for part in item.parts:
                own = item.role == "system" or part.text.startswith("<system-reminder>")
                if part.kind == "text" and own and "The following " in part.text:
                    yield part.text
