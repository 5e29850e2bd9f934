"""Anthropic's Messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from fanfold.dialects.base import (
    Dialect,
    Edit,
    Json,
    Mode,
    block_types,
    blocks_of,
    count,
    nested,
    opaque,
    read_block,
    read_call,
    read_result,
    readable,
    role_of,
    user_message,
    without,
)
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

_THINKING = ("thinking", "redacted_thinking")
_OWN_BLOCKS = (*_THINKING, "image", "document", "compaction")
_MARKER = "cache_control"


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
        if "output_config" in message:
            parts.append(opaque({"type": "output_config", **(message["output_config"] or {})}))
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
                block = {**block, "content": edit.results[str(block["tool_use_id"])]}
            elif kind == "text" and edit.drop_citations:
                block = without(block, "citations")
            blocks.append(block)
        return {**message, "content": blocks} if blocks else None

    def usage(self, reported: Json) -> Usage:
        passes = [
            p for p in blocks_of(reported.get("iterations")) if nested(p, "type") == "message"
        ]
        return Usage(
            input=_prompt(reported),
            output=count(reported, "output_tokens"),
            cache_read=count(reported, "cache_read_input_tokens"),
            cache_write=count(reported, "cache_creation_input_tokens"),
            cache_write_long=count(reported, "cache_creation", "ephemeral_1h_input_tokens"),
            context=_prompt(passes[-1]) if passes else 0,
        )

    def mode(self, fields: Mapping[str, Any], last: Item | None) -> Mode:
        if nested(fields, "thread", "type") == "continue":
            return "stored"
        repeats = nested(fields, "resumption", "token") or fields.get("fallback_credit_token")
        return "reuse" if repeats or fields.get("compaction") else "fold"

    def state(self, folded: Sequence[Item]) -> list[Item]:
        live = (_unexpired(item) if item.role == "system" else _tools(item) for item in folded)
        return [item for item in live if item]

    def arrange(
        self, fold: str, state: list[Json], kept: list[tuple[Item, Any]], folded: Sequence[Item]
    ) -> list[Any]:
        # A system message must follow a user message and must not be followed by one.
        users = next((i for i, (item, _) in enumerate(kept) if item.role != "user"), len(kept))
        entries = [entry for _, entry in kept]
        opening = user_message(fold)
        if opening and (marker := _last_marker(folded)):
            opening[0]["content"] = [{"type": "text", "text": fold, _MARKER: marker}]
        if kept and kept[0][0].has("summary") and not folded:
            # The provider's own summary must stay first, and its calls beside their results.
            first = 2 if kept[0][0].has("call") else 1
            return [*entries[:first], *opening, *entries[first:]]
        return [*opening, *entries[:users], *map(_unmarked, state), *entries[users:]]

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}


def _read(block: Any) -> list[Part]:
    kind = str(block.get("type")) if isinstance(block, dict) else "text"
    if kind in _THINKING:
        return [Part("thinking", str(block.get("thinking") or ""))]
    if kind.endswith("tool_use"):
        return [read_call(block["id"], block.get("name"), block.get("input"))]
    if kind == "tool_result":
        failed, running = bool(block.get("is_error")), block.get("status") == "running"
        return read_result(block["tool_use_id"], block.get("content"), failed, running)
    if kind.endswith("tool_result"):
        return [Part("result", readable(block.get("content")), str(block.get("tool_use_id")))]
    if kind == "compaction" and block.get("content"):
        return [Part("summary", str(block["content"]))]
    return [read_block(block)]


def _prompt(usage: Json) -> int:
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return sum(count(usage, kind) for kind in kinds)


def _unexpired(item: Item) -> Item | None:
    """A system message without the text that lapsed when the user next spoke."""
    message = msgspec.json.decode(item.raw)
    if message.pop("clear_at", None) != "next_user_message":
        return item
    message["content"] = [b for b in blocks_of(message.get("content")) if b["type"] != "text"]
    parts = tuple(part for part in item.parts if part.kind != "text")
    return Item("system", parts, msgspec.json.encode(message)) if parts else None


def _tools(item: Item) -> Item | None:
    """The tool changes that the provider's own compaction block holds, as a system message."""
    if not item.has("summary"):
        return None
    blocks = msgspec.json.decode(item.raw)["content"]
    changes = [change for block in blocks for change in block.get("tool_changes") or ()]
    raw = msgspec.json.encode({"role": "system", "content": changes})
    return Item("system", tuple(map(opaque, changes)), raw) if changes else None


def _last_marker(folded: Sequence[Item]) -> Any:
    """The client's last cache marker among the folded messages. It moves to the fold."""
    for item in reversed(folded):
        if item.marked:
            for block in reversed(blocks_of(msgspec.json.decode(item.raw).get("content"))):
                if marker := nested(block, _MARKER):
                    return marker
    return None


def _unmarked(message: Json) -> Json:
    if not isinstance(message.get("content"), list):
        return message
    blocks = [without(block, _MARKER) for block in message["content"]]
    return {**message, "content": blocks}
