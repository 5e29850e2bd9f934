"""Anthropic's Messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from fanfold.dialects.base import Dialect, Edit, Mode
from fanfold.dialects.media import read_media
from fanfold.dialects.parts import opaque, read_block, read_call, read_result, readable, role_of
from fanfold.dialects.services import read_services
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested, without
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

_THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = (*_THINKING, "image", "document", "compaction")
_EFFORT = "output_config"


class Messages(Dialect):
    name = "messages"
    path = "/messages"
    instruction_fields = ("system", "tools")
    reply_fields = ("max_tokens",)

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

    def usage(self, reported: Json) -> Usage:
        passes = blocks_of(reported.get("iterations"))
        replies = [p for p in passes if nested(p, "type") in ("message", "fallback_message")]
        # The provider's own compaction is billed too, but left out of the totals.
        billed = [reported, *(p for p in passes if nested(p, "type") == "compaction")]

        def total(*path: str) -> int:
            return sum(count(usage, *path) for usage in billed)

        return Usage(
            input=sum(map(_prompt, billed)),
            output=total("output_tokens"),
            cache_read=total("cache_read_input_tokens"),
            cache_write=total("cache_creation_input_tokens"),
            cache_write_long=total("cache_creation", "ephemeral_1h_input_tokens"),
            context=_prompt(replies[-1]) if replies else 0,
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

    def has_safeguards(self, fields: Mapping[str, Any]) -> bool:
        return "safeguards" in fields

    def tool_loads(self, items: Sequence[Item], fields: Mapping[str, Any]) -> list[int]:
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

    def mode(self, fields: Mapping[str, Any], last: Item | None) -> Mode:
        if nested(fields, "thread", "type") == "continue":
            return "stored"
        repeats = nested(fields, "resumption", "token") or fields.get("fallback_credit_token")
        return "reuse" if repeats or fields.get("compaction") else "fold"

    def state(self, folded: Sequence[Item]) -> list[Item]:
        summaries = {item for item in folded for part in item.parts if part.kind == "summary"}
        held = [item for item in folded if item.role == "system" or item in summaries]
        live = (_unexpired(item) if item.role == "system" else _tools(item) for item in held)
        return [item for item in live if item]

    def arrange(
        self, opening: list[Any], state: list[Json], kept: list[tuple[Item, Any]]
    ) -> list[Any]:
        first = 0
        if kept and kept[0][0].has("summary"):
            # The provider's own summary must stay first, and its calls beside their results.
            first = 2 if kept[0][0].has("call") else 1
        rest = _placed(list(map(_unmarked, state)), kept[first:])
        return [*(entry for _, entry in kept[:first]), *opening, *rest]

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}


def _placed(waiting: list[Any], kept: list[tuple[Item, Any]]) -> list[Any]:
    """No user message may follow a system message, unless that only sets the effort.

    One would, after the fold or where a reply that held only thinking was left out.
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
    """An MCP server's tools may be deferred by its own configuration."""
    return bool(nested(tool, "defer_loading")) or nested(tool, "type") == "mcp_toolset"


def _references(result: Any) -> list[str]:
    """The tools that a search loaded, whether the client or the provider ran it."""
    found = nested(result, "content", "tool_references") or nested(result, "content")
    references = (b for b in blocks_of(found) if nested(b, "type") == "tool_reference")
    return [str(block.get("tool_name")) for block in references]


def _fetched(document: Any) -> list[Part]:
    """A fetched page is a document that citations count. Its text is part of the result."""
    if not (isinstance(document, dict) and (part := read_media(document))):
        return []
    return [replace(part, tokens=0) if nested(document, "source", "type") == "text" else part]


def _prompt(usage: Json) -> int:
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum(count(usage, kind) for kind in kinds)


def _unexpired(item: Item) -> Item | None:
    """A system message without the text that lapsed when the user next spoke."""
    message = msgspec.json.decode(item.raw)
    if message.pop("clear_at", None) != "next_user_message":
        return item
    blocks = blocks_of(message.get("content"))
    message["content"] = [block for block in blocks if nested(block, "type") != "text"]
    parts = tuple(part for part in item.parts if part.kind != "text")
    return Item("system", parts, msgspec.json.encode(message)) if parts else None


def _tools(item: Item) -> Item | None:
    """The tool changes that the provider's own compaction block holds, as a system message."""
    blocks = blocks_of(msgspec.json.decode(item.raw)["content"])
    changes = [change for block in blocks for change in blocks_of(nested(block, "tool_changes"))]
    raw = msgspec.json.encode({"role": "system", "content": changes})
    return Item("system", tuple(map(read_block, changes)), raw) if changes else None


def _unmarked(message: Json) -> Json:
    if not isinstance(message.get("content"), list):
        return message
    blocks = [without(block, "cache_control") for block in message["content"]]
    return {**message, "content": blocks}
