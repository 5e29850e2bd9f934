"""A `Reply` in each dialect: as one JSON document, as a stream, and back from a stream."""

import base64
import itertools
import json
import struct
import zlib

from support import gemini
from support.replies import sse
from support.rules import sign
from support.wire import digest

FRAMES = "application/vnd.amazon.eventstream"

_SERVICES = ("speed", "service_tier", "inference_geo")
_serial = itertools.count(1)


def document(dialect, reply, request, usage):
    """The response to a request that is not streamed."""
    if dialect == "gemini":
        return gemini.document(reply, request, usage)
    build = {"chat": _chat, "responses": _responses, "messages": _messages}[dialect]
    response = {"model": request.get("model", ""), **build(reply, request, usage)}
    served = {key: request[key] for key in _SERVICES if key in request}
    (response["usage"] if dialect == "messages" else response).update(served)
    return response


def events(dialect, response, request):
    """The stream that amounts to a response."""
    if dialect == "gemini":
        return gemini.events(response)
    if dialect == "chat":
        chunks = [sse(chunk, named=False) for chunk in _chat_events(response, request)]
        return [*chunks, b"data: [DONE]\n\n"]
    if dialect == "messages":
        return [sse(event) for event in _messages_events(response)]
    numbered = enumerate(_responses_events(response))
    return [sse({**event, "sequence_number": number}) for number, event in numbered]


def frames(response):
    """The same for a Messages response from Bedrock."""
    return tuple(_frame(json.dumps(event).encode()) for event in _messages_events(response))


def history_of(dialect, response):
    """What a client adds to its history on getting a response."""
    if dialect == "gemini":
        return [response["candidates"][0]["content"]]
    if dialect == "chat":
        return [response["choices"][0]["message"]]
    if dialect == "messages":
        return [{"role": "assistant", "content": response["content"]}]
    return response["output"]


def parse_events(stream):
    lines = (line[5:].strip() for line in stream.splitlines() if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


def assemble(dialect, stream):
    """The response that a stream amounts to, as far as `history_of` reads it."""
    found = parse_events(stream)
    if dialect == "gemini":
        return gemini.assemble(found)
    if dialect == "responses":
        return found[-1]["response"]
    if dialect == "chat":
        message = {"role": "assistant", "content": None}
        for chunk in found:
            for key, value in (chunk["choices"][0]["delta"] if chunk["choices"] else {}).items():
                if key == "tool_calls":
                    value[0].pop("index")
                    message.setdefault(key, []).extend(value)
                elif key != "role":
                    message[key] = (message.get(key) or "") + value
        return {"choices": [{"message": message}]}
    content = []
    for event in found:
        if event["type"] == "content_block_start":
            content.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            key, value = list(event["delta"].items())[1]
            if key == "partial_json":
                content[-1]["input"] = json.loads(value)
            else:
                content[-1][key] += value
    return {"content": content}


def _frame(event):
    names = {":event-type": "chunk", ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode()
        for k, v in names.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(event).decode()}).encode()
    data = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    data += struct.pack(">I", zlib.crc32(data)) + headers + payload
    return data + struct.pack(">I", zlib.crc32(data))


def _call_id(call, prefix):
    return call.id or f"{prefix}_{next(_serial):06}"


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _chat(reply, request, usage):
    message = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.thinking is not None:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": _call_id(call, "call"),
                "type": "function",
                "function": {"name": call.name, "arguments": _arguments(call)},
                **call.extra,
            }
            for call in reply.calls
        ]
    stops = {"end": "tool_calls" if reply.calls else "stop", "refusal": "content_filter"}
    return {
        "id": f"chatcmpl-{next(_serial)}",
        "object": "chat.completion",
        "created": 1,
        "choices": [
            {"index": 0, "message": message, "finish_reason": stops.get(reply.stop, reply.stop)}
        ],
        "usage": _openai_usage(usage, "prompt_tokens", "completion_tokens"),
    }


def _openai_usage(usage, prompt, output):
    return {
        prompt: usage.prompt,
        output: usage.output,
        "total_tokens": usage.prompt + usage.output + usage.reasoning,
        f"{prompt}_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        f"{output}_details": {"reasoning_tokens": usage.reasoning},
    }


def _chat_events(response, request):
    head = {key: response[key] for key in ("id", "created", "model", *_SERVICES) if key in response}
    head["object"] = "chat.completion.chunk"
    (choice,) = response["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content"):
        deltas += [{key: half} for half in _halves(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", [])):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    for delta in [*deltas, {}]:
        finish = None if delta else choice["finish_reason"]
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": response["usage"]}


def _responses(reply, request, usage):
    output, tie = [], ""
    if reply.thinking is not None:
        tie = f"_rs_{next(_serial):06}"
        summary = [{"type": "summary_text", "text": reply.thinking}]
        sealed = digest(reply.thinking) * 20
        output.append(
            {"type": "reasoning", "id": tie[1:], "summary": summary, "encrypted_content": sealed}
        )
    if reply.text or not reply.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.stop == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        item = {"type": "message", "id": f"msg_{next(_serial):06}{tie}", "role": "assistant"}
        output.append({**item, "status": "completed", "content": [part]})
    for call in reply.calls:
        custom = isinstance(call.arguments, str)
        output.append(
            {
                "type": "custom_tool_call" if custom else "function_call",
                "id": f"{'ctc' if custom else 'fc'}_{next(_serial):06}{tie}",
                "call_id": _call_id(call, "call"),
                "name": call.name,
                "input" if custom else "arguments": _arguments(call),
                "status": "completed",
                **call.extra,
            }
        )
    cut = reply.stop == "length"
    return {
        "id": f"resp_{next(_serial)}",
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if cut else "completed",
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _openai_usage(usage, "input_tokens", "output_tokens"),
    }


def _responses_events(response):
    opening = {**response, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        empty = {key: type(item[key])() for key in ("content", "arguments", "input") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        place = {"item_id": item["id"], "output_index": index}
        if item["type"] == "function_call":
            kind = "response.function_call_arguments"
            yield {"type": f"{kind}.delta", **place, "delta": item["arguments"]}
            yield {"type": f"{kind}.done", **place, "arguments": item["arguments"]}
        for part in item.get("content", []):
            place["content_index"] = 0
            key = "text" if "text" in part else "refusal"
            yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
            for half in _halves(part[key]):
                yield {"type": f"response.{part['type']}.delta", **place, "delta": half}
            yield {"type": f"response.{part['type']}.done", **place, key: part[key]}
            yield {"type": "response.content_part.done", **place, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _messages(reply, request, usage):
    content = []
    if reply.thinking is not None:
        signature = sign(request, reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for call in reply.calls:
        block = {"type": "tool_use", "id": _call_id(call, "toolu"), "name": call.name}
        content.append({**block, "input": call.arguments, **call.extra})
    stops = {"end": "tool_use" if reply.calls else "end_turn", "length": "max_tokens"}
    return {
        "id": f"msg_{next(_serial):06}",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stops.get(reply.stop, reply.stop),
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.prompt - usage.cached - usage.written,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.written,
            "output_tokens": usage.output,
        },
    }


def _messages_events(response):
    opening = {"content": [], "stop_reason": None}
    opening["usage"] = {**response["usage"], "output_tokens": 1}
    yield {"type": "message_start", "message": {**response, **opening}}
    yield {"type": "ping"}
    for index, block in enumerate(response["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [
                {"type": f"{key}_delta", key: piece}
                for key in empty
                for piece in ([block[key]] if key == "signature" else _halves(block[key]))
            ]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": response["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": response["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}
