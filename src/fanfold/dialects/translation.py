"""A client that changes provider sends the same history in another dialect.

The archive holds the messages that both share once, in the dialect in which they first came.
"""

import msgspec

from fanfold.dialects import MESSAGES, RESPONSES, Dialect, Json
from fanfold.dialects.request import read_item
from fanfold.items import Part, Role


def translated(raw: bytes, source: Dialect, target: Dialect) -> bytes:
    """Unchanged if the message suits the target, or holds more than words, calls and results."""
    if isinstance(source, type(target)) or isinstance(target, type(source)):
        return raw
    item = read_item(source, raw)
    parts = [part for part in item.parts if part.kind != "thinking"]
    simple = all(part.kind in ("text", "call", "result") for part in parts)
    if not (parts and simple and source.recognises(msgspec.json.decode(raw))):
        return raw
    write = {MESSAGES: _messages, RESPONSES: _responses}.get(target, _chat)
    return msgspec.json.encode(write(item.role, parts))


def _chat(role: Role, parts: list[Part]) -> Json:
    if role == "tool":
        return {"role": role, "tool_call_id": parts[0].id, "content": parts[0].text}
    calls = [
        {"id": p.id, "type": "function", "function": {"name": p.name, "arguments": p.text}}
        for p in parts
        if p.kind == "call"
    ]
    message = {"role": role, "content": _content(parts, "text") or None}
    return {**message, "tool_calls": calls} if calls else message


def _responses(role: Role, parts: list[Part]) -> Json:
    part = parts[0]  # a call or a result is an item of its own
    if part.kind == "call":
        call = {"call_id": part.id, "name": part.name, "arguments": part.text}
        return {"type": "function_call", **call}
    if part.kind == "result":
        return {"type": "function_call_output", "call_id": part.id, "output": part.text}
    kind = "output_text" if role == "assistant" else "input_text"
    return {"role": role, "content": _content(parts, kind)}


def _messages(role: Role, parts: list[Part]) -> Json:
    blocks = [
        {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments()}
        if part.kind == "call"
        else {"type": "text", "text": part.text}
        for part in parts
    ]
    return {"role": role, "content": blocks}


def _content(parts: list[Part], kind: str) -> str | list[Json]:
    texts = [part.text for part in parts if part.kind == "text"]
    return texts[0] if len(texts) == 1 else [{"type": kind, "text": text} for text in texts]
