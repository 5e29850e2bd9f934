"""Messages that hold `parts` in place of `content`: opencode's, the AI SDK's, OpenTelemetry's."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from fanfold.dialects import Json
from fanfold.dialects.blocks import role_of
from fanfold.dialects.request import Request, to_json
from fanfold.dialects.values import blocks_of, nested
from fanfold.errors import InputError
from fanfold.transcripts.formats import blocks
from fanfold.transcripts.records import SHAPE_ERRORS

_MENTION = re.compile(rb'"parts"')
_IMAGE = re.compile(r"data:(image/[\w.+-]{1,40});base64,")
_NOT_SENT = ("step-start", "step-finish", "snapshot", "patch", "retry", "agent", "compaction")


def with_content(request: Request) -> Request:
    """Rewrite a request's messages with parts as messages with content. Gemini's own stay."""
    if not any(map(_MENTION.search, request.entries)):
        return request
    entries: list[Raw] = []
    try:
        messages = [msgspec.json.decode(entry) for entry in request.entries]
        if all(map(_is_geminis, messages)):
            return request
        for entry, message in zip(request.entries, messages, strict=True):
            if parts := nested(message, "parts") or nested(message, "content", "parts"):
                role = "assistant" if message.get("role") == "agent" else role_of(message)
                entries += (Raw(to_json(turn)) for turn in turns(role, blocks_of(parts)))
            else:
                entries.append(entry)
    except SHAPE_ERRORS as error:
        raise InputError(f"a message with parts can't be read: {error}") from error
    return Request(request.known_dialect, request.fields.raw, entries, request.model)


def turns(role: str, parts: list[Any]) -> list[Json]:
    """Convert one message. It may hold several steps, each with its calls and their results."""
    steps: list[tuple[list[Json], list[Json]]] = [([], [])]
    for part in parts:
        if nested(part, "type") == "step-start" and steps[-1][1]:
            steps.append(([], []))
        said, results = _convert(part)
        steps[-1][0].extend(said)
        steps[-1][1].extend(results)
    own = "user" if role == "tool" else role
    found = (pair for said, results in steps for pair in ((own, said), ("user", results)))
    return [{"role": speaker, "content": content} for speaker, content in found if content]


def _is_geminis(message: Any) -> bool:
    parts = nested(message, "parts")
    if not isinstance(parts, list) or "content" in message:
        return False
    return all(
        isinstance(part, dict) and not part.keys() & {"type", "kind", "content"} for part in parts
    )


def _convert(part: Any) -> tuple[list[Json], list[Json]]:
    """Return a part's blocks: those of its own message, and any tool result."""
    if not isinstance(part, dict):
        return blocks.text(part), []
    kind = str(part.get("type") or part.get("kind") or "text")
    words = part.get("text", part.get("content"))
    if kind in _NOT_SENT or part.get("ignored"):
        return [], []
    if kind in ("reasoning", "thinking") or part.get("thought"):
        return blocks.thinking(words or part.get(kind), ""), []
    if kind == "text" and isinstance(words, str):
        return blocks.text(words), []
    if image := _IMAGE.match(url := str(part.get("url"))):
        return blocks.image(image[1], url[image.end() :]), []
    if kind.startswith("tool") or kind == "dynamic-tool":
        return _tool(kind, part)
    return [{**part, "type": kind if kind != "text" else "part"}], []


def _tool(kind: str, part: Json) -> tuple[list[Json], list[Json]]:
    inner = part.get("toolInvocation") or part.get("state")
    fields = part | inner if isinstance(inner, dict) else part

    def first(*names: str) -> Any:
        return next((fields[name] for name in names if fields.get(name) is not None), None)

    id = first("callID", "toolCallId", "toolId", "tool_use_id", "id")
    error = first("errorText", "error")
    output = first("output", "result", "response", "content") if error is None else error
    words = output if isinstance(output, str | None) else to_json(output).decode()
    files = [block for file in fields.get("attachments") or () for block in _convert(file)[0]]
    result = blocks.result(id, [*blocks.text(words), *files], error)
    if kind in ("tool-result", "tool_result", "tool_call_response"):
        return [], result
    name = first("tool", "toolName", "name") or kind.removeprefix("tool-")
    call = blocks.call(id, name, first("input", "args", "arguments"))
    # A part with a state is the whole call, so no other part will answer it.
    return call, result if output is not None or "state" in fields else []
