"""The seeded session of `inputs`, as other clients than Claude Code save it."""

import json
from collections.abc import Iterator

from suite import inputs

_MODEL = inputs.MODELS["messages"]


def cline(length: int) -> str:
    messages = inputs.history("messages", length)
    return json.dumps({"version": 1, "sessionId": "0", "messages": messages})


def gemini_cli(length: int) -> str:
    records = [{"sessionId": "0", "projectHash": "0"}]
    for id, role, text, call in _steps(length):
        record = {"id": id, "type": "user" if role == "user" else "gemini", "content": text}
        if call:
            made = {"id": id, "name": call.tool, "args": call.arguments, "result": call.output}
            record["toolCalls"] = [made]
        records.append(record)
    return "".join(json.dumps(record) + "\n" for record in records)


def opencode(length: int) -> str:
    messages = []
    for id, role, text, call in _steps(length):
        part = {"type": "text", "text": text}
        if call:
            state = {"status": "completed", "input": call.arguments, "output": call.output}
            part = {"type": "tool", "callID": id, "tool": call.tool, "state": state}
        messages.append({"info": {"id": id, "role": role, "modelID": _MODEL}, "parts": [part]})
    return json.dumps({"info": {"id": "0"}, "messages": messages})


FORMATS = {"Cline": cline, "Gemini CLI": gemini_cli, "opencode": opencode}


def _steps(length: int) -> Iterator[tuple[str, str, str, inputs.Call | None]]:
    """Each message's id, role, text and call. A call holds its result."""
    messages = enumerate(inputs.history("messages", length))
    for at, message in messages:
        if isinstance(content := message["content"], str):
            yield str(at), message["role"], content, None
        else:
            [use], [result] = content, next(messages)[1]["content"]
            call = inputs.Call(use["name"], use["input"], result["content"])
            yield str(at), "assistant", "", call
