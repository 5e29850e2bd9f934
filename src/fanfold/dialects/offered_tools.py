"""Reads which tools a request offers its model, in whichever form it declares them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from fanfold.dialects.request import Request
from fanfold.dialects.values import Json, nested
from fanfold.items import Item

# The fields under which a list, a namespace or a message holds declarations.
_HOLDERS = ("tools", "functionDeclarations", "function_declarations", "function", "content", "add")
_SCHEMAS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
_WITHDRAWAL = "tool_removal"


class OfferedTool(NamedTuple):
    name: str
    description: str
    parameters: frozenset[str]
    deferred: bool  # the model has to search for it first


class HostedServer(NamedTuple):
    """An MCP server that the provider calls."""

    name: str
    url: str


def offered_tools(request: Request, settings: Sequence[Item]) -> list[OfferedTool]:
    """The tools in the request's fields, as the system messages in `settings` then change them."""
    declared: dict[str, OfferedTool] = {}
    withdrawn: set[str] = set()
    messages = [msgspec.json.decode(item.raw) for item in settings if item.has("opaque")]
    fields = [request.fields.get(key) for key in ("tools", "functions")]
    for entry, offered in _entries([fields, messages]):
        name = entry["name"]
        (withdrawn.discard if offered else withdrawn.add)(name)
        if offered and entry.get("type") == "tool_reference" and name in declared:
            declared[name] = declared[name]._replace(deferred=False)
        elif offered:
            declared[name] = _tool(entry)
    return [tool for name, tool in declared.items() if name not in withdrawn]


def hosted_servers(request: Request, tool: str) -> Iterator[HostedServer]:
    """The provider-hosted MCP servers that are allowed to offer a tool of this name."""
    tools = _objects(request.fields.get("tools"))
    for entry in tools:
        allowed = entry.get("allowed_tools")
        if entry.get("type") == "mcp" and _allows(nested(allowed, "tool_names") or allowed, tool):
            yield HostedServer(str(entry.get("server_label")), str(entry.get("server_url")))
    for server in _objects(request.fields.get("mcp_servers")):
        name, own = server.get("name"), server.get("tool_configuration")
        toolset = next((entry for entry in tools if entry.get("mcp_server_name") == name), None)
        switches = [nested(toolset, "configs", tool), nested(toolset, "default_config"), own]
        chosen = (on for switch in switches if (on := nested(switch, "enabled")) is not None)
        if next(chosen, True) and _allows(nested(own, "allowed_tools"), tool):
            yield HostedServer(str(name), str(server.get("url")))


def _entries(value: Any, offered: bool = True) -> Iterator[tuple[Json, bool]]:
    """Each declaration or reference, and whether it offers its tool or takes it away."""
    if isinstance(value, list):
        for child in value:
            yield from _entries(child, offered)
    elif isinstance(value, dict):
        if isinstance(value.get("name"), str) and "tools" not in value:
            yield value, offered
        for key in (*_HOLDERS, "replace", "tool", "definition", "remove"):
            withdraws = key == "remove" or value.get("type") == _WITHDRAWAL
            yield from _entries(value.get(key), offered and not withdraws)


def _tool(entry: Json) -> OfferedTool:
    found = (nested(entry, key, "properties") for key in _SCHEMAS)
    parameters = frozenset(next((one for one in found if isinstance(one, dict)), ()))
    description = str(entry.get("description") or "")
    return OfferedTool(entry["name"], description, parameters, bool(entry.get("defer_loading")))


def _objects(value: Any) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def _allows(names: Any, tool: str) -> bool:
    return not isinstance(names, list) or tool in names
