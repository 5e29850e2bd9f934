"""Requests that fanfold makes itself, which are never streamed."""

import re
from collections.abc import Container, Mapping, Sequence
from enum import Enum, IntEnum
from typing import Any
from urllib.parse import urlsplit

import msgspec

from fanfold.dialects import CHAT, MESSAGES, OLLAMA, RESPONSES
from fanfold.dialects.base import Dialect
from fanfold.dialects.cache_markers import last_marker, marked, unmarked
from fanfold.dialects.hosted_tools import brings_tools, hosted_tools
from fanfold.dialects.request import Request, to_json
from fanfold.dialects.values import Json, nested, without

PURPOSE_HEADER = "x-fanfold-purpose"
ANTHROPIC_VERSION = "2023-06-01"
SHORT_CAP = 4_096  # every model can write this many tokens

# How a request is addressed, whose it is, and where its user lets it be processed and logged.
_OF_THE_ROUTE = (
    *("anthropic_version", "provider", "providerOptions", "inference_geo", "options", "keep_alive"),
    *("user", "safety_identifier", "guardrails", "no-log"),
)
# What shapes the prompt or finds its cache. Any other field is left out: it may shape or store
# the client's own reply, or switch on something that a gateway runs.
_OF_THE_PROMPT = (
    *("model", "system", "instructions", "tools", "functions", "parallel_tool_calls"),
    *("tool_choice", "function_call", "text", "output_config", "verbosity", "anthropic_beta"),
    *("thinking", "think", "reasoning", "reasoning_effort", "reasoning_format", "reasoning_split"),
    *("enable_thinking", "thinking_budget", "preserve_thinking"),
    *("chat_template", "chat_template_kwargs", "documents", "speed"),
    *("cache_control", "cache_prompt", "cache_salt", "id_slot", "session_id"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_OPENAI = re.compile(r"gpt-(?!oss)|o\d")
_CHARGES_FOR_WRITES = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")  # and makes them unasked
_OPENAIS_OWN_TOOLS = re.compile(
    r"web_search\w*|file_search|tool_search|code_interpreter|image_generation|shell"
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
        rb"max_\w{0,11}tokens.{0,60}(?:too large|less than|at most|maximum|range|exceed|should be)"
    )


def find_quirks(error: bytes) -> set[Quirk]:
    text = error[:2_000].lower()
    return {quirk for quirk in Quirk if re.search(quirk.value, text)}


def cap_fields(dialect: Dialect, model: str, local: bool = False) -> tuple[str, ...]:
    """The one to set comes first: OpenAI's models need the newer name, which others may ignore."""
    older = dialect is CHAT and (local or not _OPENAI.match(model))
    return dialect.reply_fields[::-1] if older else dialect.reply_fields


def address(base: str, dialect: Dialect) -> str:
    """The URL for a dialect's requests, from a server's address with or without its version."""
    place, mark, query = base.partition("?")
    place = place.rstrip("/")
    if not place.endswith(dialect.path):
        versioned = dialect is OLLAMA or re.search(r"/v\d", urlsplit(place).path)
        place += dialect.path if versioned else f"/v1{dialect.path}"
    return place + mark + query


def key_headers(dialect: Dialect, key: str | None) -> dict[str, str]:
    if dialect is MESSAGES:
        return {"anthropic-version": ANTHROPIC_VERSION, **({"x-api-key": key} if key else {})}
    return {"authorization": f"Bearer {key}"} if key else {}


def question(
    dialect: Dialect,
    model: str,
    text: str,
    most: int,
    route: Request | None = None,
    local: bool = False,
    quirks: Container[Quirk] = (),
) -> bytes:
    """One user message, with no tools. `route` is a client's request to the same URL."""
    fields = route.fields if route else {"model": model}
    body = {name: fields[name] for name in _OF_THE_ROUTE if name in fields}
    if "model" in fields:  # else the URL names it
        body["model"] = model
    _write_no_cache(body, model, quirks)
    _finish(dialect, body, cap_fields(dialect, model, local), most, fields, quirks)
    return to_json({**body, dialect.history_field: [{"role": "user", "content": text}]})


def follow_up(
    request: Request,
    entries: Sequence[Any],
    text: str,
    most: int,
    cached: Cached,
    local: bool = False,
    quirks: Container[Quirk] = (),
) -> bytes | None:
    """A client's request with one more user message, so that it reads the client's cache.

    It is not stored, and forces no tool and no schema. None if the provider could run a tool, or
    would refuse the message. For a `local` server no two user messages follow each other, which
    some chat templates refuse.
    """
    dialect, fields = request.dialect, request.fields
    messages = list(map(_decoded, entries))
    hosted = hosted_tools(fields, messages)
    if brings_tools(fields) or (hosted and not _can_switch_off(request, hosted)):
        return None
    if Quirk.NO_USER_AFTER_TOOL in quirks and messages[-1].get("role") == "tool":
        return None
    body = {name: fields[name] for name in (*_OF_THE_ROUTE, *_OF_THE_PROMPT) if name in fields}
    cached = min(cached, _free_the_reply(request, body))
    if hosted:
        body["tool_choice"] = "none"
    _finish(dialect, body, cap_fields(dialect, request.model, local), most, fields, quirks)

    # A Messages system message must stay last.
    end = len(messages)
    while dialect is MESSAGES and messages[end - 1].get("role") == "system":
        end -= 1
    before, after = messages[:end], messages[end:]
    last = _decoded(request.entries[-1])
    if after:  # the cache ends past the place for the new message
        cached = min(cached, Cached.EARLIER_REQUEST)
    if cached is Cached.INSTRUCTIONS and fields.get("speed") == "fast":
        cached = Cached.NOTHING  # their hit is not worth the premium on all the rest
    marker = body.pop("cache_control", None)
    before = _marked_for_reading(before, cached, marker or last_marker([*after, last]))
    if not cached:
        body |= {name: unmarked(body[name]) for name in ("system", "tools") if name in body}
        body.pop("speed", None)  # its premium was worth paying only for its cache
        _write_no_cache(body, request.model, quirks)
    if dialect is RESPONSES:
        before = _without_orders(before)
    message: Json = {"role": "user", "content": text}
    if local and (both := dialect.joined(before[-1], message)):
        before.pop()
        message = both
    return to_json({**body, dialect.history_field: [*before, message, *unmarked(after)]})


def _can_switch_off(request: Request, hosted: set[str]) -> bool:
    """OpenAI obeys a `tool_choice` of none for its own tools, and keeps the cache."""
    openai = request.dialect is RESPONSES and _OPENAI.match(request.model)
    return bool(openai) and all(map(_OPENAIS_OWN_TOOLS.fullmatch, hosted))


def _free_the_reply(request: Request, body: Json) -> Cached:
    """Takes out what would force the reply's form. Returns how much of the cache survives that."""
    fields, cached = request.fields, Cached.ALL
    for name in ("tool_choice", "function_call"):
        choice = fields.get(name)
        if choice and (nested(choice, "type") or choice) not in ("auto", "none"):
            del body[name]
            if request.dialect is MESSAGES or "claude" in request.model:
                cached = Cached.INSTRUCTIONS
    formats = [fields.get("response_format"), fields.get("output_format")]
    for name in ("text", "output_config"):
        if name in body:
            formats.append(nested(body[name], "format"))
            body[name] = without(body[name], "format")
    # Clearing shapes the prompt and so stays; the provider's compaction must not run here.
    edits = nested(fields, "context_management", "edits") or ()
    if clearing := [edit for edit in edits if not edit["type"].startswith("compact")]:
        body["context_management"] = {"edits": clearing}
    if request.dialect is MESSAGES and "metadata" in fields:  # elsewhere it labels a stored reply
        body["metadata"] = fields["metadata"]
    if fields.get("service_tier") in ("flex", "standard_only", "default"):  # none with a premium
        body["service_tier"] = fields["service_tier"]
    has_schema = any(nested(form, "type") == "json_schema" for form in formats)
    return Cached.NOTHING if has_schema else cached


def _marked_for_reading(messages: list[Json], cached: Cached, marker: Any) -> list[Json]:
    """The messages with no marker past what is cached, where it would only pay for a write."""
    roles = [message.get("role") for message in messages]
    if cached is Cached.ALL:
        end = len(messages)
    elif cached is Cached.EARLIER_REQUEST and "assistant" in roles:
        end = len(roles) - 1 - roles[::-1].index("assistant")
    else:
        instructions = (role in ("system", "developer") for role in roles)
        end = [*instructions, False].index(False) if cached else 0
        marker = None
    kept = messages[:end]
    if marker and not last_marker(kept[-1:]):
        kept = marked(kept, marker)
    return [*kept, *unmarked(messages[end:])]


def _write_no_cache(body: Json, model: str, quirks: Container[Quirk]) -> None:
    if _CHARGES_FOR_WRITES.match(model) and Quirk.NO_CACHE_OPTIONS not in quirks:
        body["prompt_cache_options"] = {"mode": "explicit"}


def _without_orders(items: list[Json]) -> list[Json]:
    """A Responses history can itself ask for compaction and force a schema."""
    if items[-1].get("type") == "compaction_trigger":
        items = items[:-1]
    formats = [kind for item in items if (kind := nested(item, "text", "format", "type"))]
    if formats and formats[-1] != "text":
        return [*items, {"type": "configuration_update", "text": {"format": {"type": "text"}}}]
    return items


def _finish(
    dialect: Dialect,
    body: Json,
    cap_names: Sequence[str],
    most: int,
    client: Mapping[str, Any],
    quirks: Container[Quirk],
) -> None:
    """Caps the reply, under the name that the client uses, and turns storing and streaming off."""
    if Quirk.SHORT_REPLIES in quirks:
        most = min(most, SHORT_CAP)
    if Quirk.NO_UNSTREAMED_THINKING in quirks:
        body["enable_thinking"] = False
    if dialect is RESPONSES:
        body["store"] = False
    if dialect is OLLAMA:
        options = without(client.get("options") or {}, "stop")
        body |= {"stream": False, "options": {**options, "num_predict": most}}
    else:
        names = sorted(cap_names, key=lambda name: not client.get(name))
        body[names[-1 if Quirk.OTHER_CAP_NAME in quirks else 0]] = most


def _decoded(entry: Any) -> Json:
    return msgspec.json.decode(to_json(entry), type=Json)
