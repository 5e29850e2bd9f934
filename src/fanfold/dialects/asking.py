"""Requests that fanfold makes itself, which are never streamed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from fanfold.dialects import MESSAGES, OLLAMA, RESPONSES
from fanfold.dialects.base import Dialect
from fanfold.dialects.request import Request, to_json
from fanfold.dialects.values import Json, blocks_of, nested

PURPOSE_HEADER = "x-fanfold-purpose"
ANTHROPIC_VERSION = "2023-06-01"

# What shapes, samples, stores or continues the client's own reply. None of it is in the cache key.
_OF_THE_REPLY = frozenset(
    {
        *("stream", "stream_options", "n", "stop", "stop_sequences", "prediction", "logit_bias"),
        *("temperature", "top_p", "top_k", "modalities", "audio", "truncation"),
        *("response_format", "output_format", "format", "grammar", "json_schema"),
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"),
        *("store", "background", "thread", "container", "compaction", "resumption"),
        *("fallback_credit_token", "continue_final_message", "add_generation_prompt"),
    }
)
# How a request is addressed, and where its user lets it be processed.
_OF_THE_ROUTE = ("anthropic_version", "provider", "inference_geo", "options", "keep_alive")
# Tools that the provider runs by itself, and that can change something.
_HOSTED = re.compile(r"mcp|code_(?:execution|interpreter)|shell$|image_generation")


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
    dialect: Dialect, model: str, text: str, most: int | None, route: Request | None = None
) -> bytes:
    """One user message. `route` is a client's request to the same URL."""
    fields = route.fields if route else {"model": model}
    body = {name: fields[name] for name in _OF_THE_ROUTE if name in fields}
    if "model" in fields:  # else the URL names it
        body["model"] = model
    _finish(dialect, body, most, fields)
    return to_json({**body, dialect.history_field: [{"role": "user", "content": text}]})


def follow_up(
    request: Request, entries: Sequence[Any], text: str, most: int | None, alternate: bool = False
) -> bytes:
    """A client's request with one more user message, so that it reads the client's cache.

    It is not stored, and forces no tool and no schema. With `alternate`, no two user messages
    follow each other, which the chat templates of some local models refuse.
    """
    dialect, fields = request.dialect, request.fields
    body: Json = {name: raw for name, raw in fields.raw.items() if name not in _OF_THE_REPLY}
    _free_the_reply(dialect, body, fields)
    _finish(dialect, body, most, fields)

    # A Messages system message must stay last.
    end = len(entries)
    while dialect is MESSAGES and _decoded(entries[end - 1]).get("role") == "system":
        end -= 1
    before, last = list(entries[:end]), _decoded(entries[end - 1])
    if dialect is RESPONSES:
        before = _without_orders(before, body)
    message: Json = {"role": "user", "content": text}
    if alternate and (both := dialect.joined(last, message)):
        before.pop()
        message = both
    elif dialect is MESSAGES and _is_marked(request.entries[-1]) and not _is_marked(entries[-1]):
        # The client's marker was on a message that is left out.
        message["content"] = [
            {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}
        ]
    return to_json({**body, dialect.history_field: [*before, message, *entries[end:]]})


def _free_the_reply(dialect: Dialect, body: Json, fields: Mapping[str, Any]) -> None:
    for name in ("tool_choice", "function_call"):
        choice = fields.get(name)
        if (choice.get("type") if isinstance(choice, dict) else choice) not in ("auto", "none"):
            body.pop(name, None)
    for name in ("text", "output_config"):
        if isinstance(settings := fields.get(name), dict):
            body[name] = {key: value for key, value in settings.items() if key != "format"}
    # Clearing shapes the prompt and so stays; the provider's compaction must not run here.
    managed = fields.get("context_management")
    edits = managed.get("edits") or () if isinstance(managed, dict) else ()
    body.pop("context_management", None)
    if clearing := [edit for edit in edits if not edit["type"].startswith("compact")]:
        body["context_management"] = {"edits": clearing}
    if "mcp_servers" in fields or _any_hosted(fields.get("tools")):
        body["tool_choice"] = {"type": "none"} if dialect is MESSAGES else "none"
    if dialect is not MESSAGES:
        body.pop("metadata", None)  # it labels a stored reply


def _without_orders(entries: list[Any], body: Json) -> list[Any]:
    """A Responses history can itself ask for compaction, force a schema and declare tools."""
    items = list(map(_decoded, entries))
    if items[-1].get("type") == "compaction_trigger":
        entries = entries[:-1]
    declared = [item["tools"] for item in items if item.get("tools")]
    changed = [tools for each in declared if isinstance(each, dict) for tools in each.values()]
    if any(map(_any_hosted, declared + changed)):
        body["tool_choice"] = "none"
    formats = [kind for item in items if (kind := nested(item, "text", "format", "type"))]
    if formats and formats[-1] != "text":
        return [*entries, {"type": "configuration_update", "text": {"format": {"type": "text"}}}]
    return entries


def _any_hosted(tools: Any) -> bool:
    return any(_HOSTED.match(str(nested(tool, "type"))) for tool in blocks_of(tools))


def _finish(dialect: Dialect, body: Json, most: int | None, client: Mapping[str, Any]) -> None:
    """Caps the reply, under the name that the client uses, and turns storing and streaming off."""
    if dialect is RESPONSES:
        body["store"] = False
    if dialect is OLLAMA:
        options = {k: v for k, v in (client.get("options") or {}).items() if k != "stop"}
        body |= {"stream": False, "options": {**options, "num_predict": most or -1}}
    elif most:
        names = [name for name in dialect.reply_fields if name in client]
        body |= dict.fromkeys(names or dialect.reply_fields[-1:], most)


def _is_marked(entry: Any) -> bool:
    return b'"cache_control"' in to_json(entry)


def _decoded(entry: Any) -> Json:
    return msgspec.json.decode(to_json(entry), type=Json)
