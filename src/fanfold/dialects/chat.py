"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

import re
import secrets
from collections.abc import Container, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec

from fanfold.dialects.attachments import ATTACHED, PDF, PICTURES, Attachment
from fanfold.dialects.base import Edit, Fields, PendingCall, Provider, TurnOptions
from fanfold.dialects.blocks import read_block, read_call, read_result, role_of
from fanfold.dialects.role_content import RoleContentDialect, text_content
from fanfold.dialects.services import read_services
from fanfold.dialects.streaming import Assembler, EventFields, ReplyEvent, merge_delta
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

OPENAI = Provider("openai", "https://api.openai.com", r"gpt-(?!oss)|o\d", "gpt-6.2-sol")
OPENROUTER = Provider(
    "openrouter", "https://openrouter.ai/api", r"[\w.-]+/", "anthropic/claude-sonnet-5.6"
)

_OUTPUT = (
    *("content", "tool_calls", "function_call", "refusal"),
    *("reasoning", "reasoning_content", "audio", "images"),
)
_OWN_BLOCKS = ("image_url", "file")
_LEGACY_CALL = "function_call"  # the older form has no ids, and one call at a time


class _Chunk(EventFields):
    choices: list[msgspec.Raw] | None = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class Chat(RoleContentDialect):
    name = "chat"
    title = "Chat Completions"
    provider: ClassVar[Provider | None] = OPENAI
    path = "/chat/completions"
    instruction_fields: ClassVar[tuple[str, ...]] = ("tools", "functions", "response_format")
    reply_fields = ("max_completion_tokens", "max_tokens")
    reply_before_user = True  # Mistral
    prefills = "local"

    def recognises(self, message: Json) -> bool:
        return (
            message.get("role") in ("tool", "function")
            or "tool_calls" in message
            or any(kind in _OWN_BLOCKS for kind in block_types(message))
        )

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = role_of(message)
        if role == "tool":
            return role, read_result(_answered(message), message.get("content"))
        parts = [read_block(block) for block in blocks_of(message.get("content"))]
        if isinstance(reasoning := message.get("reasoning_content", message.get("reasoning")), str):
            parts.insert(0, Part("thinking", reasoning))
        elif _signed_by_claude(message):
            parts.insert(0, Part("thinking"))
        for call in message.get("tool_calls") or ():
            tool = call.get("function") or call.get("custom") or {}
            arguments = tool.get("arguments", tool.get("input"))
            parts.append(read_call(call.get("id") or _LEGACY_CALL, tool.get("name"), arguments))
        if tool := message.get("function_call"):
            parts.append(read_call(_LEGACY_CALL, tool.get("name"), tool.get("arguments")))
        return role, parts

    def edit(self, message: Json, edit: Edit) -> Json | None:
        # Other reasoning always stays: DeepSeek refuses a tool loop without it.
        if edit.drop_thinking and (stale := _signed_by_claude(message)):
            return {key: value for key, value in message.items() if key not in stale}
        shortened = edit.results.get(_answered(message))
        return message if shortened is None else {**message, "content": shortened}

    def can_carry(self, call: Item, result: Item, call_id: str) -> bool:
        return isinstance(msgspec.json.decode(result.raw).get("content"), str | list | None)

    def usage_option(self, fields: Fields) -> Json:
        if fields.get("stream") is not True or nested(fields, "stream_options", "include_usage"):
            return {}
        own = fields.get("stream_options")
        return {"stream_options": {**(own if isinstance(own, dict) else {}), "include_usage": True}}

    def _cap_fields(self, model: str, local: bool = False) -> tuple[str, ...]:
        # OpenAI's models need the newer name, which others may ignore.
        newer = not local and re.match(OPENAI.models, model)
        return self.reply_fields if newer else self.reply_fields[::-1]

    def write(self, role: Role, parts: Sequence[Part]) -> list[Json]:
        if results := [_result(p.id, p.text) for p in parts if p.kind == "result"]:
            return results
        calls = [
            {"id": p.id, "type": "function", "function": {"name": p.name, "arguments": p.text}}
            for p in parts
            if p.kind == "call"
        ]
        message = {"role": role, "content": text_content(parts, "text") or None}
        return [{**message, "tool_calls": calls} if calls else message]

    def attachment_block(self, attachment: Attachment) -> Json | None:
        if attachment.media_type in PICTURES:
            return {"type": "image_url", "image_url": {"url": attachment.data_url}}
        file = {"filename": attachment.filename, "file_data": attachment.data_url}
        return {"type": "file", "file": file} if attachment.media_type == PDF else None

    def _attach(self, results: Sequence[Json], blocks: list[list[Json]]) -> list[Json]:
        """A tool's message holds only text, so they follow in the user's role."""
        content = [self._text_content(ATTACHED), *(block for own in blocks for block in own)]
        return [*results, {"role": "user", "content": content}]

    def tool_declaration(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def pending_call(self, call: Json) -> PendingCall | None:
        tool = call.get("function") or call
        if call.get("type") not in (None, "function") or "arguments" not in tool:
            return None
        return PendingCall(tool["name"], tool["arguments"], partial(_result, call["id"]))

    def turn_fields(self, options: TurnOptions) -> Json:
        fields = super().turn_fields(options)
        return fields | self.usage_option(fields) if options.asks_usage else fields

    def read_event(self, data: bytes) -> ReplyEvent:
        chunk = _CHUNK.decode(data)
        event = chunk.event(data)
        event.only_usage = bool(chunk.usage) and not (chunk.choices or chunk.error)
        event.wrote_nothing = _wrote_nothing(chunk)
        return event

    def recognises_usage(self, reported: Container[str]) -> bool:
        return "prompt_tokens" in reported

    def usage(self, reported: Json) -> Usage:
        prompt = count(reported, "prompt_tokens")
        # xAI and Gemini count reasoning in the total alone.
        rest = count(reported, "total_tokens") - prompt if prompt else 0
        return Usage(
            input=prompt,
            output=max(count(reported, "completion_tokens"), rest),
            cache_read=count(reported, "prompt_tokens_details", "cached_tokens")
            or count(reported, "prompt_cache_hit_tokens"),
            cache_write=count(reported, "prompt_tokens_details", "cache_write_tokens"),
            services=read_services(reported),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        choice = reply["choices"][0]
        return [choice["message"]], choice.get("finish_reason"), reply.get("usage")

    def assembler(self) -> Assembler:
        return _ChatAssembler()


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._calls: dict[Any, Json] = {}

    def take(self, event: Json) -> str:
        choice: Json = next(iter(event.get("choices") or ()), {})
        if reason := choice.get("finish_reason"):
            self.ended, self.cut_off = True, reason == "length"
        delta = dict(choice.get("delta") or {})
        self.refused |= reason == "content_filter" or bool(delta.get("refusal"))
        for call in delta.pop("tool_calls", None) or ():
            self._take_call(dict(call))
        merge_delta(self._message, {key: value for key, value in delta.items() if key != "role"})
        return str(delta.get("content") or delta.get("refusal") or "")

    def take_whole(self, reply: Json) -> None:
        choice = reply["choices"][0]
        self.take({"choices": [{**choice, "delta": choice["message"]}]})

    def messages(self) -> list[Json]:
        message = {"role": "assistant", **self._message}
        message["content"] = message.get("content") or message.pop("refusal", None) or None
        for call in self._calls.values():
            call["id"] = call.get("id") or f"call_{secrets.token_hex(8)}"
            call["function"]["arguments"] = call["function"].get("arguments") or "{}"
        if self._calls:
            message["tool_calls"] = list(self._calls.values())
        return [message] if message["content"] or self._calls else []

    def _take_call(self, call: Json) -> None:
        index, function = call.pop("index", None), call.pop("function", None) or {}
        # Some servers number no call, or all alike; then a new id tells of a new one.
        known = [key for key in self._calls if key[0] == index]
        id = call.get("id")
        key = known[-1] if known and id in (None, "", known[-1][1]) else (index, id)
        entry = self._calls.setdefault(key, {"type": "function", "function": {}})
        entry |= {name: value for name, value in call.items() if value}
        entry["function"]["name"] = function.get("name") or entry["function"].get("name", "")
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        merge_delta(entry["function"], {"arguments": text})


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _wrote_nothing(chunk: _Chunk) -> bool:
    """Whether a reply has no output at all, as some servers answer an overlong prompt."""
    usage = chunk.usage
    prompt = count(usage, "prompt_tokens")
    if not usage or chunk.choices is None:
        return False
    if count(usage, "completion_tokens") or count(usage, "total_tokens") > prompt:
        return False  # hidden reasoning may show in the total only
    try:
        choice = msgspec.json.decode(chunk.choices[0]) if chunk.choices else {}
    except (ValueError, RecursionError):
        return False
    if any(nested(choice, "message", field) for field in _OUTPUT):
        return False
    finish = nested(choice, "finish_reason")
    return finish == "length" or (not prompt and finish != "content_filter")


def _signed_by_claude(message: Json) -> list[str]:
    """Returns the fields in which gateways carry Claude's thinking, which is bound to a prefix."""
    details = blocks_of(message.get("reasoning_details"))
    if any(str(nested(detail, "format")).startswith("anthropic") for detail in details):
        return ["reasoning_details", "reasoning"]
    return ["thinking_blocks"] if message.get("thinking_blocks") else []


def _answered(message: Json) -> str:
    return str(message.get("tool_call_id") or _LEGACY_CALL)
