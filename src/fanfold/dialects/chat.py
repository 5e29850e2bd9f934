"""OpenAI's Chat Completions, which most other providers and local servers speak too."""

from typing import Any, ClassVar

import msgspec

from fanfold.dialects.base import Dialect, Edit
from fanfold.dialects.parts import read_block, read_call, read_result, role_of
from fanfold.dialects.services import read_services
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

_OWN_BLOCKS = ("image_url", "file")
_LEGACY_CALL = "function_call"  # the older form has no ids, and one call at a time


class Chat(Dialect):
    name = "chat"
    path = "/chat/completions"
    instruction_fields: ClassVar[tuple[str, ...]] = ("tools", "functions", "response_format")
    reply_fields = ("max_completion_tokens", "max_tokens")
    reply_before_user = True  # Mistral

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


def _signed_by_claude(message: Json) -> list[str]:
    """The fields in which gateways carry Claude's thinking, which is bound to its prefix."""
    details = blocks_of(message.get("reasoning_details"))
    if any(str(nested(detail, "format")).startswith("anthropic") for detail in details):
        return ["reasoning_details", "reasoning"]
    return ["thinking_blocks"] if message.get("thinking_blocks") else []


def _answered(message: Json) -> str:
    return str(message.get("tool_call_id") or _LEGACY_CALL)
