"""Gemini's own API for the scripted provider: what it refuses, and how it writes a reply."""

import base64
import itertools
import json
import re

from support.wire import digest, require

ROUTE = re.compile(r"/models/[^/]+:(generateContent|streamGenerateContent|countTokens)$")
UNCHECKED = "skip_thought_signature_validator"

_FIELDS = {"contents", "systemInstruction", "tools", "toolConfig", "generationConfig"}
_FIELDS |= {"safetySettings", "cachedContent", "labels", "serviceTier", "store"}
_DATA = {"text", "inlineData", "fileData", "functionCall", "functionResponse"}
_DATA |= {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
_BESIDE_DATA = {"thought", "thoughtSignature", "mediaResolution", "videoMetadata", "partMetadata"}
_STOPS = {"end": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_serial = itertools.count(1)


def check(body, history):
    require(body.keys() <= _FIELDS, f"Unknown name {sorted(body.keys() - _FIELDS)}")
    for at, turn in enumerate(history):
        require(turn.keys() <= {"role", "parts"}, f"{at}: unknown name in {sorted(turn)}")
        require(turn.get("role", "user") in ("user", "model"), "Please use a valid role")
        require(turn.get("parts"), f"{at}: contents.parts must not be empty")
        for part in turn["parts"]:
            known = len(part.keys() & _DATA) == 1 and part.keys() <= _DATA | _BESIDE_DATA
            require(known, f"{at}: a part needs exactly one kind of data, not {sorted(part)}")
    _pairs(history)
    _signatures(history)


def found(turn, kind):
    """A turn's function calls, or its responses."""
    return [part[kind] for part in turn.get("parts", []) if kind in part]


def document(reply, request, usage):
    parts = [] if reply.thinking is None else [{"text": reply.thinking, "thought": True}]
    parts += [{"text": reply.text}] if reply.text or not reply.calls else []
    for at, call in enumerate(reply.calls):
        made = {"name": call.name, "args": call.arguments, **({"id": call.id} if call.id else {})}
        parts.append({"functionCall": made, **({} if at else {"thoughtSignature": _sign(made)})})
    counts = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output,
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.prompt + usage.output + usage.reasoning,
    }
    content = {"role": "model", "parts": parts}
    return {
        "candidates": [{"content": content, "finishReason": _STOPS[reply.stop], "index": 0}],
        "usageMetadata": {name: count for name, count in counts.items() if count},
        "responseId": f"response-{next(_serial)}",
    }


def events(response):
    """A chunk for each part. All tell the prompt's size, and only the last the rest."""
    (candidate,) = response["candidates"]
    *first, last = candidate["content"]["parts"]
    prompt = response["usageMetadata"].get("promptTokenCount", 0)
    so_far = {"usageMetadata": {"promptTokenCount": prompt, "totalTokenCount": prompt}}
    chunks = [response | so_far | {"candidates": [_holding(part)]} for part in first]
    chunks.append(response | {"candidates": [candidate | _holding(last)]})
    return [f"data: {json.dumps(chunk)}\r\n\r\n".encode() for chunk in chunks]


def in_halves(response):
    """The response with each text in two parts, so that a stream can pause within one."""
    (candidate,) = response["candidates"]
    parts = []
    for part in candidate["content"]["parts"]:
        half = len(text := part.get("text", "")) // 2
        parts += [part | {"text": text[:half]}, part | {"text": text[half:]}] if half else [part]
    return response | {"candidates": [candidate | _holding(*parts)]}


def as_array(events):
    """The same stream as it comes without `alt=sse`, in pieces that end anywhere."""
    chunks = [json.loads(event.removeprefix(b"data: ")) for event in events]
    whole = json.dumps(chunks, indent=2).encode()
    return tuple(whole[at : at + 97] for at in range(0, len(whole), 97))


def assemble(chunks):
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    return {"candidates": [_holding(*parts)]}


def _holding(*parts):
    return {"content": {"role": "model", "parts": list(parts)}}


def _sign(call):
    return base64.b64encode(digest(call["name"], call.get("args")).encode()).decode()


def _pairs(history):
    for at, (before, turn) in enumerate(itertools.pairwise([{}, *history, {}])):
        calls, responses = found(before, "functionCall"), found(turn, "functionResponse")
        require(
            sorted(call["name"] for call in calls) == sorted(each["name"] for each in responses),
            f"{at}: the number of function response parts must equal that of function call parts",
        )
        require(all(isinstance(each["response"], dict) for each in responses), "not a Struct")
        after_user = before and before.get("role") != "model"
        require(
            after_user or not found(turn, "functionCall"),
            f"{at}: a function call turn must come after a user turn or a function response turn",
        )


def _signatures(history):
    """Each step since the user last spoke has a signature on its first call."""
    for turn in reversed(history):
        if turn.get("role") != "model" and not found(turn, "functionResponse"):
            return
        if first := next((part for part in turn["parts"] if "functionCall" in part), None):
            signature = first.get("thoughtSignature")
            require(signature, "Function call is missing a thought_signature")
            valid = (_sign(first["functionCall"]), UNCHECKED)
            require(signature in valid, "Corrupted thought signature.")


def path(model, stream=False):
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"/v1beta/models/{model}:{method}"
