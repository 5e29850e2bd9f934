"""A reply and its tools' results, written the way each dialect wants them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from fanfold.dialects import Json
from fanfold.settings.schema import DialectName


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]


class ToolResult(NamedTuple):
    id: str  # its call's
    text: str
    failed: bool = False


def assistant_messages(dialect: DialectName, text: str, calls: Sequence[ToolCall]) -> list[Json]:
    """A pure tool call has no content, not an empty one. An empty reply is no message at all."""
    text = text if text.strip() else ""
    if not text and not calls:
        return []
    if dialect == "messages":
        uses = [{"type": "tool_use", "id": id, "name": n, "input": a} for id, n, a in calls]
        words = [{"type": "text", "text": text}] if text else []
        return [{"role": "assistant", "content": [*words, *uses]}]
    functions = [
        (id, {"name": n, "arguments": msgspec.json.encode(a).decode()}) for id, n, a in calls
    ]
    if dialect == "responses":
        items = [{"type": "function_call", "call_id": id, **function} for id, function in functions]
        return [{"role": "assistant", "content": text}, *items] if text else items
    message: Json = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": f} for id, f in functions
        ]
    return [message]


def result_messages(dialect: DialectName, results: Sequence[ToolResult]) -> list[Json]:
    if dialect == "chat":
        return [{"role": "tool", "tool_call_id": r.id, "content": r.text} for r in results]
    if dialect == "responses":
        return [
            {"type": "function_call_output", "call_id": r.id, "output": r.text} for r in results
        ]
    blocks = [
        {"type": "tool_result", "tool_use_id": r.id, "content": r.text, "is_error": r.failed}
        for r in results
    ]
    return [{"role": "user", "content": blocks}] if blocks else []
