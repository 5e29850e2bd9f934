"""Builds blocks of the Messages dialect, for clients with a message format of their own."""

from typing import Any

from fanfold.dialects import Json


def text(words: Any) -> list[Json]:
    return [{"type": "text", "text": str(words)}] if words else []


def thinking(words: Any, signature: Any) -> list[Json]:
    return [{"type": "thinking", "thinking": str(words or ""), "signature": signature or ""}]


def image(media_type: Any, data: Any) -> list[Json]:
    return [{"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}]


def call(id: Any, name: Any, arguments: Any) -> list[Json]:
    return [{"type": "tool_use", "id": id, "name": name, "input": arguments or {}}]


def result(id: Any, content: list[Json], failed: Any) -> list[Json]:
    block = {"type": "tool_result", "tool_use_id": id, "content": content}
    return [{**block, "is_error": True} if failed else block]


def tool(name: Any, description: Any, schema: Any) -> Json:
    return {"name": name, "description": description or "", "input_schema": schema or {}}
