"""Finds the tools in a request that a provider or a gateway would run by itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fanfold.dialects.values import Json, blocks_of, nested

# The types that a client runs. New types keep appearing, so any other counts as hosted.
_CLIENTS_OWN = re.compile(
    r"function|custom|local_shell|apply_patch|computer\w*|(?:bash|text_editor|memory|wait)_\d+"
)
# Fields that switch on a gateway's tools, or name a stored prompt or agent that may hold some.
_BRINGS_TOOLS = re.compile(
    r"search|plugin|mcp|connector|data_?sources|vector_store|retrieval|grounding|compound"
    r"|tool_(?:ids|servers|resources)|cached_?content|^(?:prompt|preset|agent)(?:_id)?$",
    re.IGNORECASE,
)


def hosted_tools(fields: Mapping[str, Any], entries: Sequence[Json]) -> set[str]:
    """The types of the hosted tools that a request declares, in its fields or in its history."""
    declared = [*blocks_of(fields.get("tools")), *(t for e in entries for t in _declared_in(e))]
    return {kind for tool in declared for kind in _hosted(tool)}


def brings_tools(fields: Mapping[str, Any]) -> bool:
    """Whether a field other than `tools` may make the provider run one."""
    for name in fields:
        if _BRINGS_TOOLS.search(name) and fields[name] not in (None, False, []):
            return True
    extra = fields.get("extra_body")
    options = (extra, nested(extra, "google"))
    return any(isinstance(o, dict) and ("tools" in o or brings_tools(o)) for o in options)


def _declared_in(entry: Json) -> Iterator[Any]:
    tools = entry.get("tools")
    if isinstance(tools, dict):  # a configuration update
        yield from (*blocks_of(tools.get("add")), *blocks_of(tools.get("replace")))
    elif entry.get("type") != "mcp_list_tools":
        yield from blocks_of(tools)
    for block in blocks_of(entry.get("content")):
        tool = nested(block, "tool") if nested(block, "type") == "tool_addition" else None
        if tool and nested(tool, "type") != "tool_reference":
            yield nested(tool, "definition") or tool


def _hosted(tool: Any) -> Iterator[str]:
    kind = nested(tool, "type")
    if kind == "namespace":
        yield from (kind for member in blocks_of(tool.get("tools")) for kind in _hosted(member))
    elif not kind:
        if not (nested(tool, "name") or nested(tool, "function")):
            yield "unknown"  # such as {"googleSearch": {}}
    elif not (_CLIENTS_OWN.fullmatch(str(kind)) or _runs_locally(tool)):
        yield str(kind)


def _runs_locally(tool: Json) -> bool:
    return tool.get("execution") == "client" or nested(tool, "environment", "type") == "local"
