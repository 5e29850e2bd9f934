"""Ollama's own `/api/chat`: Chat, with other names for a few things and a window of its own."""

import re
from collections.abc import Container, Sequence
from typing import Any

import msgspec

from fanfold.dialects.attachments import PICTURES, Attachment
from fanfold.dialects.base import Edit, Fields, PendingCall
from fanfold.dialects.blocks import read_block, read_call, read_result, role_of
from fanfold.dialects.chat import Chat
from fanfold.dialects.streaming import EventFields, ReplyEvent
from fanfold.dialects.summaries import SummaryCall
from fanfold.dialects.values import Json, blocks_of, count, without
from fanfold.events import Usage
from fanfold.items import Part, Role

_CALL = "call"  # clients drop ids from calls, results or both, so results answer calls in order


class _Line(EventFields):
    done: Any = None


_LINE = msgspec.json.Decoder(_Line)


class Ollama(Chat):
    name = "ollama"
    title = "Ollama"
    provider = None
    substitute = Chat.name
    path = "/api/chat"
    reply_before_user = False
    notable = re.compile(rb'"(?:error": ?[{"]|done": ?true)')

    def _is_versioned(self, base: str) -> bool:
        return True  # its path has no version

    def recognises(self, message: Json) -> bool:
        calls, images = message.get("tool_calls") or (), message.get("images") or ()
        return (
            "tool_name" in message
            or isinstance(message.get("thinking"), str)
            or any(isinstance(image, str) for image in images)
            or any(_is_own(call) for call in calls)
        )

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = role_of(message)
        images = [{"type": "image", "data": image} for image in message.get("images") or ()]
        blocks = [*blocks_of(message.get("content")), *images]
        if role == "tool":
            return role, read_result(_CALL, blocks)
        parts = [Part("thinking", str(message["thinking"]))] if message.get("thinking") else []
        parts += map(read_block, blocks)
        for call in message.get("tool_calls") or ():
            tool = call["function"]
            parts.append(read_call(_CALL, tool.get("name"), tool.get("arguments")))
        return role, parts

    def edit(self, message: Json, edit: Edit) -> Json | None:
        if (shortened := edit.results.get(_CALL)) is None:
            return message
        return {**{k: v for k, v in message.items() if k != "images"}, "content": shortened}

    def capped(self, fields: Fields, model: str, max_tokens: int) -> Json:
        return {}

    def usage_option(self, fields: Fields) -> Json:
        return {}

    def attachment_block(self, attachment: Attachment) -> Json | None:
        return {"image": attachment.base64} if attachment.media_type in PICTURES else None

    def _attach(self, results: Sequence[Json], blocks: list[list[Json]]) -> list[Json]:
        return [
            {**result, "images": [block["image"] for block in own]} if own else result
            for result, own in zip(results, blocks, strict=True)
        ]

    def pending_call(self, call: Json) -> PendingCall | None:
        tool = call.get("function") or call
        if call.get("type") or not isinstance(tool.get("arguments"), dict):
            return None
        result = {"role": "tool", "tool_name": tool["name"]}
        return PendingCall(tool["name"], tool["arguments"], lambda t: {**result, "content": t})

    def _summary_limits(self, call: SummaryCall, client: Fields) -> Json:
        options = without(client.get("options") or {}, "stop")
        return {"stream": False, "options": {**options, "num_predict": call.cap}}

    def read_event(self, data: bytes) -> ReplyEvent:
        line = _LINE.decode(data)
        event = line.event(data)
        if line.done:  # the last object is the usage too
            event.usage = msgspec.json.decode(data)
        return event

    def recognises_usage(self, reported: Container[str]) -> bool:
        return "prompt_eval_count" in reported and "prompt_tokens" not in reported

    def usage(self, reported: Json) -> Usage:
        return Usage(
            input=count(reported, "prompt_eval_count"),
            output=count(reported, "eval_count"),
            cache_read=count(reported, "prompt_eval_cached_count"),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        return [reply["message"]], reply.get("done_reason"), reply

    def window(self, fields: Fields) -> int | None:
        return count(fields, "options", "num_ctx") or None

    def reply_room(self, fields: Fields) -> int:
        return count(fields, "options", "num_predict")

    def error(self, message: str, kind: str = "", code: str = "") -> Json:
        return {"error": message}


def _is_own(call: Json) -> bool:
    return "type" not in call and isinstance(call.get("function", {}).get("arguments"), dict)
