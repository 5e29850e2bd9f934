"""Reading request bodies the way a provider does, without fanfold's help."""

import hashlib
import json

from support.text import count

DIALECTS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
MODELS = {"chat": "gpt-5.5", "responses": "gpt-5.5", "messages": "claude-opus-5-5"}
MODELS["gemini"] = "gemini-3.8-flash"
THINKING = ("thinking", "redacted_thinking")
MEDIA_TOKENS = 800

_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file")
_UNREAD = {"type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "status"}
_UNREAD |= {"signature", "thought_signature", "encrypted_content"}
_UNREAD |= {"cache_control", "prompt_cache_breakpoint"}
_UNREAD |= {"thoughtSignature", "inlineData", "fileData"}
INSTRUCTIONS = ("system", "instructions", "systemInstruction")


class Invalid(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Invalid(reason)


def history_key(dialect):
    return {"responses": "input", "gemini": "contents"}.get(dialect, "messages")


def entries(dialect, body):
    """The request's messages or items, instructions among them included."""
    found = body.get(history_key(dialect), [])
    return [{"role": "user", "content": found}] if isinstance(found, str) else found


def blocks(content):
    """Content as a list of blocks: a string is one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def strings(value):
    """Every piece of text that a model would read in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for child in value:
            yield from strings(child)
    elif isinstance(value, dict) and value.get("type") not in _MEDIA:
        for key, child in value.items():
            if key not in _UNREAD:
                yield from strings(child)


def text_of(value):
    return "\n".join(strings(value))


def objects(value):
    """Every JSON object inside a value, outermost first."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects(child)


def results(history):
    """The messages, items and blocks that hold what the client's tools returned."""
    for found in objects(history):
        kind = str(found.get("type"))
        if found.get("role") == "tool" or kind == "tool_result" or kind.endswith("_call_output"):
            yield found
        elif "functionResponse" in found:
            yield found["functionResponse"]["response"]


def unmarked(value):
    """A value without its cache markers."""
    if isinstance(value, dict):
        return {key: unmarked(child) for key, child in value.items() if key != "cache_control"}
    return [unmarked(child) for child in value] if isinstance(value, list) else value


def normal(entry):
    """An entry without the differences that providers ignore."""
    entry = unmarked(entry)
    if isinstance(entry.get("content"), str):
        entry["content"] = blocks(entry["content"])
    return entry


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def tokens(dialect, body):
    """The size of a request's prompt."""
    history = entries(dialect, body)
    media = sum(found.get("type") in _MEDIA or "mimeType" in found for found in objects(history))
    text = text_of([*map(body.get, INSTRUCTIONS), history])
    tools = json.dumps(body["tools"], separators=(",", ":")) if body.get("tools") else ""
    return count(text) + count(tools) + 3 * len(history) + MEDIA_TOKENS * media


def after_instructions(history):
    """A history without the instructions and tool declarations that lead it."""
    leading = ("system", "developer")
    for at, entry in enumerate(history):
        if entry.get("role") not in leading and entry.get("type") != "additional_tools":
            return history[at:]
    return []
