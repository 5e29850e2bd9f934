"""Reads JSON that may have any shape."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

MOST_TOKENS = 10**9


def nested(source: Any, *path: str) -> Any:
    for key in path:
        source = source.get(key) if isinstance(source, Mapping) else None
    return source


def count(source: Any, *path: str) -> int:
    """Returns the count at a path, or 0 if it is missing or not credible."""
    found = nested(source, *path)
    return int(found) if isinstance(found, int | float) and 0 < found <= MOST_TOKENS else 0


def blocks_of(content: Any) -> list[Any]:
    """Returns content as a list of blocks. A string is the same as one text block."""
    if isinstance(content, list):
        return content
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [] if content is None else [content]


def without(value: Any, *keys: str) -> Any:
    return {k: v for k, v in value.items() if k not in keys} if isinstance(value, dict) else value


def block_types(message: Json) -> list[str]:
    blocks = blocks_of(message.get("content"))
    return [str(block.get("type")) for block in blocks if isinstance(block, dict)]
