"""Ollama's own `/api/chat`: Chat, with other names for a few things and a window of its own."""

from collections.abc import Mapping
from typing import Any

from fanfold.dialects.base import Edit
from fanfold.dialects.chat import Chat
from fanfold.dialects.parts import read_block, read_call, read_result, role_of
from fanfold.dialects.values import Json, blocks_of, count
from fanfold.events import Usage
from fanfold.items import Part, Role

_CALL = "call"  # clients drop ids from calls, results or both, so results answer calls in order


class Ollama(Chat):
    name = "ollama"
    path = "/api/chat"
    reply_before_user = False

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

    def usage(self, reported: Json) -> Usage:
        return Usage(
            input=count(reported, "prompt_eval_count"),
            output=count(reported, "eval_count"),
            cache_read=count(reported, "prompt_eval_cached_count"),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        return [reply["message"]], reply.get("done_reason"), reply

    def window(self, fields: Mapping[str, Any]) -> int | None:
        return count(fields, "options", "num_ctx") or None

    def reply_room(self, fields: Mapping[str, Any]) -> int:
        return count(fields, "options", "num_predict")

    def error(self, message: str, kind: str = "", code: str = "") -> Json:
        return {"error": message}


def _is_own(call: Json) -> bool:
    return "type" not in call and isinstance(call.get("function", {}).get("arguments"), dict)
