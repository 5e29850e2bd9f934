"""What every dialect needs to write a summary's request, which is never streamed."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from fanfold.dialects.values import Json, blocks_of, nested

PURPOSE_HEADER = "x-fanfold-purpose"
SHORT_CAP = 4_096  # every model can write this many tokens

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


class Cached(IntEnum):
    """How much of a view the provider's cache holds."""

    NOTHING = 0
    INSTRUCTIONS = 1
    EARLIER_REQUEST = 2  # all before the newest reply
    ALL = 3


class Quirk(Enum):
    """A provider's rule for these requests, and how it words a refusal under that rule."""

    NO_USER_AFTER_TOOL = rb"role 'user' after role 'tool'"
    NO_UNSTREAMED_THINKING = rb"enable_thinking (?:must be set to false|only supports? stream)"
    NO_CACHE_OPTIONS = rb"prompt_cache_options"
    OTHER_CAP_NAME = (
        rb"(?:unsupported|unrecognized|unknown|extra).{0,80}max_(?:completion_)?tokens"
        rb"|max_(?:completion_)?tokens.{0,40}(?:not (?:supported|permitted)|unsupported)"
    )
    SHORT_REPLIES = (
        rb"max\w{0,12}tokens.{0,60}(?:too large|less than|at most|maximum|range|exceed|should be)"
    )


class SummaryCall(NamedTuple):
    """What a summariser is asked."""

    model: str
    text: str
    max_tokens: int
    local: bool = False  # the server runs on this machine or network
    quirks: Container[Quirk] = ()

    @property
    def cap(self) -> int:
        """The cap to send for the reply."""
        short = Quirk.SHORT_REPLIES in self.quirks
        return min(self.max_tokens, SHORT_CAP) if short else self.max_tokens


def find_quirks(error: bytes) -> set[Quirk]:
    """Returns the rules that an error's wording shows."""
    text = error[:2_000].lower()
    return {quirk for quirk in Quirk if re.search(quirk.value, text)}


def hosted_tools(fields: Mapping[str, Any], entries: Sequence[Json]) -> set[str]:
    """Returns the types of a request's tools that a provider or gateway would run by itself."""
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
