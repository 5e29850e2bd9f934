"""Anthropic's Messages."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from fanfold.dialects.attachments import PDF, PICTURES, Attachment
from fanfold.dialects.base import (
    HOUR,
    Edit,
    Endpoint,
    Fields,
    Mode,
    PendingCall,
    Provider,
    TurnOptions,
)
from fanfold.dialects.blocks import opaque, read_block, read_call, read_result, readable, role_of
from fanfold.dialects.media import read_media
from fanfold.dialects.role_content import RoleContentDialect
from fanfold.dialects.services import read_services
from fanfold.dialects.streaming import Assembler, EventFields, ReplyEvent, TypedBlock, merge_delta
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested, without
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

ANTHROPIC = Provider("anthropic", "https://api.anthropic.com", "claude", "claude-sonnet-5-6")

_VERSION = "2023-06-01"
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/:]+):(?:streamR|r)awPredict$")
# Other makers' models at this path take other formats.
_BEDROCK = re.compile(r"/((?:[a-z-]{2,9}\.)?anthropic\.[^/]{1,200})/invoke(?:-with-[a-z-]{1,20})?$")
_THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = (*_THINKING, "image", "document", "compaction")
_EFFORT = "output_config"


class _MessagesEvent(EventFields):
    content: list[TypedBlock] | str | None = None
    stop_reason: Any = None
    delta: Any = None
    message: "_MessagesEvent | str | None" = None


_EVENT = msgspec.json.Decoder(_MessagesEvent)


class Messages(RoleContentDialect):
    name = "messages"
    title = "Messages"
    provider = ANTHROPIC
    path = "/messages"
    instruction_fields = ("system", "tools")
    reply_fields = ("max_tokens",)
    prompt_fields = ("system",)
    version_header = "anthropic-version"
    roles = ("system", "user", "assistant")
    system_blocks = True
    results_field = "content"
    prefills = "claude"
    no_tool_choice: ClassVar[Json | str] = {"type": "none"}
    late_calls_block = True  # only a server's tools are late
    # Anthropic's SDK sets a stream's idle timeout once it has the response, and that holds only if
    # nothing has been read by then. The API refuses by status, so no retry is lost.
    may_peek = False
    stored_notice = (
        "This thread began before fanfold saw it, so it is folded only once the provider "
        "finds it too long. Start a new thread, or send the history without `thread`."
    )

    def endpoint(self, path: str) -> Endpoint | None:
        counting = self._endpoint_at(path, "/messages/count_tokens", generates=False)
        if own := super().endpoint(path) or counting:
            return own
        if bedrock := _BEDROCK.search(path):
            return Endpoint(self, model=bedrock[1])
        vertex = _VERTEX.search(path)
        return Endpoint(self, vertex[1] != "count-tokens", vertex[1]) if vertex else None

    def unstreamed(self, url: str) -> str:
        url = url.replace(":streamRawPredict", ":rawPredict")
        return url.replace("/invoke-with-response-stream", "/invoke")

    def auth_headers(self, key: str | None) -> dict[str, str]:
        return {self.version_header: _VERSION, **({"x-api-key": key} if key else {})}

    def recognises_request(self, fields: Container[str]) -> bool:
        return "messages" in fields and ("system" in fields or "anthropic_version" in fields)

    def recognises(self, message: Json) -> bool:
        return any(
            kind in _OWN_BLOCKS or kind.endswith(("tool_use", "tool_result"))
            for kind in block_types(message)
        )

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        parts = [part for block in blocks_of(message.get("content")) for part in _read(block)]
        if _EFFORT in message:
            parts.append(opaque({"type": _EFFORT, **(message[_EFFORT] or {})}))
        return role_of(message), parts

    def edit(self, message: Json, edit: Edit) -> Json | None:
        if not isinstance(message.get("content"), list) or not message["content"]:
            return message
        blocks = []
        for block in message["content"]:
            kind = nested(block, "type")
            if kind in _THINKING and edit.drop_thinking:
                continue
            if kind == "tool_result" and str(block["tool_use_id"]) in edit.results:
                if not _references(block):
                    block = {**block, "content": edit.results[str(block["tool_use_id"])]}
            elif kind == "text" and edit.drop_citations:
                block = without(block, "citations")
            blocks.append(block)
        return {**message, "content": blocks} if blocks else None

    def write(self, role: Role, parts: Sequence[Part]) -> list[Json]:
        return [{"role": "user" if role == "tool" else role, "content": list(map(_write, parts))}]

    def attachment_block(self, attachment: Attachment) -> Json | None:
        kind = attachment.media_type
        source = {"type": "base64", "media_type": kind, "data": attachment.base64}
        if kind == PDF:
            title = {"title": attachment.name} if attachment.name else {}
            return {"type": "document", "source": source, **title}
        return {"type": "image", "source": source} if kind in PICTURES else None

    def _attach(self, results: Sequence[Json], blocks: list[list[Json]]) -> list[Json]:
        return [
            {**result, "content": [self._text_content(result["content"]), *own]} if own else result
            for result, own in zip(results, blocks, strict=True)
        ]

    def tool_declaration(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def pending_call(self, call: Json) -> PendingCall | None:
        if call.get("type") != "tool_use":
            return None
        return PendingCall(call["name"], call["input"], partial(_result, call["id"]))

    def request_body(self, model: str, prompt: list[tuple[str, str]], history: list[Any]) -> Json:
        blocks = [{"type": "text", "text": text} for _, text in prompt]
        return {"model": model, **({"system": blocks} if blocks else {}), "messages": history}

    def turn_fields(self, options: TurnOptions) -> Json:
        marker = {"cache_control": {"type": "ephemeral"}} if options.marks_cache else {}
        return {**super().turn_fields(options), "max_tokens": options.max_tokens, **marker}

    def _caches_tool_choice(self, model: str) -> bool:
        return True

    def _summary_labels(self, client: Fields) -> Json:
        return {"metadata": client["metadata"]} if "metadata" in client else {}

    def _split_for_summary(self, view: list[Json]) -> tuple[list[Json], list[Json]]:
        end = len(view)
        while view[end - 1].get("role") == "system":  # these must stay last
            end -= 1
        return view[:end], view[end:]

    def read_event(self, data: bytes) -> ReplyEvent:
        outer = _EVENT.decode(data)
        inner = outer.message if isinstance(outer.message, _MessagesEvent) else outer
        event = inner.event(data, inner.content)
        event.provisional = outer.type == "message_start"
        stop = inner.stop_reason or nested(inner.delta, "stop_reason")
        event.window_full = stop == "model_context_window_exceeded"
        return event

    def assembler(self) -> Assembler:
        return _MessagesAssembler()

    def recognises_usage(self, reported: Container[str]) -> bool:
        return "input_tokens" in reported and "input_tokens_details" not in reported

    def usage(self, reported: Json) -> Usage:
        passes = blocks_of(reported.get("iterations"))
        replies = [p for p in passes if nested(p, "type") in ("message", "fallback_message")]
        # The provider's own compaction is billed too, but left out of the totals.
        billed = [reported, *(p for p in passes if nested(p, "type") == "compaction")]

        def total(*path: str) -> int:
            return sum(count(usage, *path) for usage in billed)

        return Usage(
            input=sum(map(_prompt_tokens, billed)),
            output=total("output_tokens"),
            cache_read=total("cache_read_input_tokens"),
            cache_write=total("cache_creation_input_tokens"),
            cache_write_long=total("cache_creation", "ephemeral_1h_input_tokens"),
            context=_prompt_tokens(replies[-1]) if replies else 0,
            services=read_services(reported),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        return [{"content": reply["content"]}], reply.get("stop_reason"), reply.get("usage")

    def can_carry(self, call: Item, result: Item, call_id: str) -> bool:
        caller = nested(_block(call, "id", call_id), "caller", "type")
        content = nested(_block(result, "tool_use_id", call_id), "content")
        # What code calls is answered to that code, and other kinds of block take no neighbours.
        return caller in (None, "direct") and (
            isinstance(content, str | None)
            or all(nested(block, "type") in ("text", "image") for block in blocks_of(content))
        )

    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        blocks = [
            {**block, "content": self._extended(block.get("content"), text, {}), **marker}
            if nested(block, "type") == "tool_result" and str(block["tool_use_id"]) == call_id
            else block
            for block in blocks_of(message["content"])
        ]
        return {**message, "content": blocks}

    def has_safeguards(self, fields: Fields) -> bool:
        return "safeguards" in fields

    def tool_loads(self, items: Sequence[Item], fields: Fields) -> list[int]:
        if not any(map(_defers, blocks_of(fields.get("tools")))):
            return []
        newest = {
            name: position
            for position, item in enumerate(items)
            if item.has("result") and b'"tool_reference"' in item.raw
            for block in blocks_of(msgspec.json.decode(item.raw)["content"])
            for name in _references(block)
        }
        return sorted(set(newest.values()))

    def mode(self, fields: Fields, last: Item | None) -> Mode:
        if nested(fields, "thread", "type") == "continue":
            return "stored"
        repeats = nested(fields, "resumption", "token") or fields.get("fallback_credit_token")
        return "reuse" if repeats or fields.get("compaction") else "fold"

    def in_thread(self, fields: Fields) -> bool:
        return bool(fields.get("thread"))

    def previous_reply(self, fields: Fields) -> str | None:
        return str(nested(fields, "thread", "previous_message_id"))

    def ask_for_history(self) -> tuple[int, Json]:
        text = "fanfold needs this thread's whole history to fold it. Send it again."
        return 404, self.error(text, "not_found_error", "thread_not_found")

    def cache_lifetime(self, fields: Fields, newest: Sequence[Item]) -> int:
        hour = any(item.marked and b'"1h"' in item.raw for item in newest)
        return HOUR if hour or nested(fields, "cache_control", "ttl") == "1h" else 300

    def state(self, folded: Sequence[Item]) -> list[Item]:
        summaries = {item for item in folded for part in item.parts if part.kind == "summary"}
        held = [item for item in folded if item.role == "system" or item in summaries]
        live = (
            _without_expired_text(item) if item.role == "system" else _tool_changes(item)
            for item in held
        )
        return [item for item in live if item]

    def arrange(
        self, opening: list[Any], state: list[Json], kept: list[tuple[Item, Any]]
    ) -> list[Any]:
        first = 0
        if kept and kept[0][0].has("summary"):
            # The provider's own summary must stay first, and its calls beside their results.
            first = 2 if kept[0][0].has("call") else 1
        rest = _with_system_placed(list(map(_unmarked, state)), kept[first:])
        return [*(entry for _, entry in kept[:first]), *opening, *rest]

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}


class _MessagesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def take(self, event: Json) -> str:
        match event.get("type"):
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                return str(block.get("text") or "")
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key != "type"}
                if "citation" in delta:
                    delta = {"citations": [delta["citation"]]}
                merge_delta(self._blocks[event["index"]], delta)
                return str(delta.get("text") or "")
            case "message_delta":
                self._stopped(event["delta"].get("stop_reason"))
            case "message_stop":
                self.ended = True
        return ""

    def take_whole(self, reply: Json) -> None:
        self._blocks = dict(enumerate(reply["content"]))
        self._stopped(reply.get("stop_reason"))

    def messages(self) -> list[Json]:
        blocks = []
        for block in self._blocks.values():
            with suppress(ValueError):
                if written := block.pop("partial_json", ""):
                    block["input"] = None
                    block["input"] = msgspec.json.decode(written)
            # Neither blank text nor half a call would be accepted back.
            blank = block["type"] == "text" and not block["text"].strip()
            if not blank and block.get("input", {}) is not None:
                blocks.append(block)
        said = any("thinking" not in block["type"] for block in blocks)
        return [{"role": "assistant", "content": blocks}] if said else []

    def _stopped(self, reason: str | None) -> None:
        self.ended |= bool(reason)
        self.refused = reason == "refusal"
        self.cut_off = reason in ("max_tokens", "model_context_window_exceeded")


def _write(part: Part) -> Json:
    if part.kind == "call":
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments()}
    if part.kind == "result":
        return {**_result(part.id, part.text), "is_error": part.failed}
    return {"type": "text", "text": part.text}


def _result(call_id: str, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": text}


def _with_system_placed(waiting: list[Any], kept: list[tuple[Item, Any]]) -> list[Any]:
    """Moves system messages past user messages, which may follow only one that sets the effort.

    They would meet after the fold, or where a reply that held only thinking was left out.
    """
    entries = []
    for item, entry in kept:
        if item.role == "system" and (waiting or any(p.name != _EFFORT for p in item.parts)):
            waiting.append(entry)
            continue
        if waiting and item.role != "user":
            entries += waiting
            waiting = []
        entries.append(entry)
    return entries + waiting


def _read(block: Any) -> list[Part]:
    kind = str(block.get("type")) if isinstance(block, dict) else "text"
    if kind in _THINKING:
        return [Part("thinking", str(block.get("thinking") or ""))]
    if kind.endswith("tool_use"):
        # A server's tool may go on over many turns, as code that calls the client's tools does.
        return [read_call(block["id"], block.get("name"), block.get("input"), kind != "tool_use")]
    if kind == "tool_result":
        failed, running = bool(block.get("is_error")), block.get("status") == "running"
        return read_result(block["tool_use_id"], block.get("content"), failed, running)
    if kind.endswith("tool_result"):
        result = Part("result", readable(block.get("content")), str(block.get("tool_use_id")))
        return [result, *_fetched(nested(block, "content", "content"))]
    if kind == "compaction" and block.get("content"):
        return [Part("summary", str(block["content"]))]
    return [read_block(block)]


def _block(item: Item, key: str, call_id: str) -> Any:
    blocks = blocks_of(msgspec.json.decode(item.raw)["content"])
    return next((block for block in blocks if str(nested(block, key)) == call_id), None)


def _defers(tool: Any) -> bool:
    """Whether a tool may be loaded late. An MCP server's own configuration can say so."""
    return bool(nested(tool, "defer_loading")) or nested(tool, "type") == "mcp_toolset"


def _references(result: Any) -> list[str]:
    """Returns the tools that a search loaded, whether the client or the provider ran it."""
    found = nested(result, "content", "tool_references") or nested(result, "content")
    references = (b for b in blocks_of(found) if nested(b, "type") == "tool_reference")
    return [str(block.get("tool_name")) for block in references]


def _fetched(document: Any) -> list[Part]:
    """Reads a fetched page as a document, which citations count. Its text is in the result."""
    if not (isinstance(document, dict) and (part := read_media(document))):
        return []
    return [replace(part, tokens=0) if nested(document, "source", "type") == "text" else part]


def _prompt_tokens(usage: Json) -> int:
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum(count(usage, kind) for kind in kinds)


def _without_expired_text(item: Item) -> Item | None:
    """Returns a system message without the text that lapsed when the user next spoke."""
    message = msgspec.json.decode(item.raw)
    if message.pop("clear_at", None) != "next_user_message":
        return item
    blocks = blocks_of(message.get("content"))
    message["content"] = [block for block in blocks if nested(block, "type") != "text"]
    parts = tuple(part for part in item.parts if part.kind != "text")
    return Item("system", parts, msgspec.json.encode(message)) if parts else None


def _tool_changes(item: Item) -> Item | None:
    """Returns the tool changes in the provider's own compaction block, as a system message."""
    blocks = blocks_of(msgspec.json.decode(item.raw)["content"])
    changes = [change for block in blocks for change in blocks_of(nested(block, "tool_changes"))]
    raw = msgspec.json.encode({"role": "system", "content": changes})
    return Item("system", tuple(map(read_block, changes)), raw) if changes else None


def _unmarked(message: Json) -> Json:
    if not isinstance(message.get("content"), list):
        return message
    blocks = [without(block, "cache_control") for block in message["content"]]
    return {**message, "content": blocks}
