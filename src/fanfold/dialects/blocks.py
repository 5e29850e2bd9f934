"""Reads roles, content blocks, calls and results, and moves cache markers."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from fanfold.dialects.media import read_media
from fanfold.dialects.values import Json, blocks_of, nested, without
from fanfold.items import Part, Role

MARKERS = ("cache_control", "prompt_cache_breakpoint")  # ask for a cache entry up to their block
MOST_NESTING = 100  # of a call's arguments; deeper ones are kept as free text

_UNREADABLE = re.compile(r"encrypted_\w+|signature|fingerprint")
_BASE64 = re.compile(r"[\w+/-]{60}")
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")
_UNSTABLE = {*MARKERS, "id", "status"}
_UNMARKABLE = ("thinking", "redacted_thinking")
_HOLDERS = (dict, list)
_TOO_DEEP = "(deeply nested) "  # makes it text, which nothing walks
# Beside the usual roles, those of gateways and of local models' chat templates.
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment"), "tool"),
}


def role_of(message: Json) -> Role:
    """Reads a message's role. An unknown one counts as instructions, which outlive a cut."""
    if not isinstance(role := message.get("role"), str):
        raise ValueError(f"a message has the role {role!r:.60}")
    if known := _ROLES.get(role.strip().lower()):
        return known
    if message.get("tool_calls"):
        return "assistant"
    return "tool" if "tool_call_id" in message else "system"


def read_block(block: Any) -> Part:
    """Reads text, an image, a document, or something unknown that travels with its turn."""
    if not isinstance(block, dict):
        return Part("text", str(block))
    if isinstance(text := block.get("text"), str):
        return Part("text", text)
    return read_media(block) or opaque(block)


def read_result(call_id: Any, content: Any, failed: bool = False, late: bool = False) -> list[Part]:
    """Reads a result, followed by any images in it."""
    if isinstance(content, str):
        return [Part("result", content, str(call_id), failed=failed, late=late)]
    parts = [read_block(block) for block in blocks_of(content)]
    text = "\n".join(part.text for part in parts if part.kind != "media")
    result = Part("result", text, str(call_id), failed=failed, late=late)
    return [result, *(part for part in parts if part.kind == "media")]


def read_call(call_id: Any, name: Any, arguments: Any, late: bool = False) -> Part:
    """Reads a call, with its arguments as compact JSON, since clients change their spacing."""
    return Part("call", _compact(arguments), str(call_id), str(name), late=late)


def _compact(arguments: Any) -> str:
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments)
        except msgspec.DecodeError:
            return str(arguments)
        except RecursionError:
            return f"{_TOO_DEEP}{arguments}"
    text = msgspec.json.encode(arguments).decode()
    may_be_deep = text.count("[") + text.count("{") > MOST_NESTING
    return f"{_TOO_DEEP}{text}" if may_be_deep and _is_too_deep(arguments) else text


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTING):
        holders = (v.values() if isinstance(v, dict) else v for v in level if type(v) in _HOLDERS)
        level = [child for holder in holders for child in holder]
    return bool(level)


def opaque(block: Json) -> Part:
    """Reads a block of an unknown type, which is identified by its hash."""
    stable = {key: value for key, value in block.items() if key not in _UNSTABLE}
    digest = hashlib.sha256(msgspec.json.encode(stable, order="sorted")).hexdigest()[:16]
    return Part("opaque", readable(stable), digest, str(block.get("type")))


def readable(value: Any) -> str:
    """Returns a block as JSON, without the signatures and encoded data that are not text."""
    return msgspec.json.encode(_without_unreadable(value)).decode()


def _without_unreadable(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_unreadable(v) for k, v in value.items() if not _is_encoded(k, v)}
    return [_without_unreadable(v) for v in value] if isinstance(value, list) else value


def _is_encoded(key: str, value: Any) -> bool:
    if _UNREADABLE.fullmatch(key):
        return True
    text = value if isinstance(value, str) else ""
    return bool(_DATA_URL.match(text) or (key == "data" and _BASE64.match(text)))


def unmarked(value: Any) -> Any:
    """Removes the markers from messages, blocks or tools, but not from a call's input."""
    if isinstance(value, list):
        return list(map(unmarked, value))
    if isinstance(value, dict) and "content" in value:
        value = {**value, "content": unmarked(value["content"])}
    return without(value, *MARKERS)


def last_cache_control(values: Sequence[Any]) -> Any:
    """Returns the last `cache_control` on these messages or blocks, or None."""
    for value in reversed(values):
        content = nested(value, "content")
        inner = last_cache_control(content) if isinstance(content, list) else None
        if marker := nested(value, "cache_control") or inner:
            return marker
    return None


def marked(messages: Sequence[Json], marker: Any) -> list[Json]:
    """Puts a marker on the last block that can take one."""
    for at in reversed(range(len(messages))):
        *blocks, last = blocks_of(messages[at].get("content")) or [None]
        if isinstance(last, dict) and last.get("type") not in _UNMARKABLE:
            content = [*blocks, {**last, "cache_control": marker}]
            return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]
    return list(messages)
