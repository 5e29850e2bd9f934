"""OpenAI's Responses."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import msgspec

from fanfold.dialects.base import Dialect, Edit, Mode
from fanfold.dialects.media import UNSEEN_IMAGE
from fanfold.dialects.parts import opaque, read_block, read_call, read_result, readable, role_of
from fanfold.dialects.services import read_services
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested, without
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

_UPDATE = "configuration_update"
_SETTINGS = ("additional_tools", _UPDATE)
_NEWEST_ONLY = ("compaction", "reasoning_deadline")
_TOOL_SEARCH = "tool_search_call"
_TOOL_LISTS = (_TOOL_SEARCH, "tool_search_output", "mcp_list_tools")
_STATE = frozenset((*_TOOL_LISTS, *_NEWEST_ONLY))
_NEED_NO_ID = (
    *("message", "function_call", "custom_tool_call"),
    *("shell_call", "apply_patch_call", _TOOL_SEARCH),
)
_SHELL_OUTPUT = "shell_call_output"
_BLOCK_OUTPUTS = ("function_call_output", "custom_tool_call_output")  # a string, or blocks
_TEXT_OUTPUTS = (*_BLOCK_OUTPUTS, "local_shell_call_output", "apply_patch_call_output")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code")


class Responses(Dialect):
    name = "responses"
    path = "/responses"
    history_field = "input"
    text_block = "input_text"
    instruction_fields = ("instructions", "tools", "text")
    reply_fields = ("max_output_tokens",)

    def recognises(self, message: Json) -> bool:
        if message.get("type") == "message" and "stop_reason" in message:
            return False  # a Messages reply, appended whole
        own = ("input_text", "output_text", "input_image", "input_file")
        return "type" in message or any(kind in own for kind in block_types(message))

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        kind = _kind(message)
        if kind == "message":
            parts = [read_block(block) for block in blocks_of(message.get("content"))]
            return role_of(message), parts
        if kind == "reasoning":
            return "assistant", [Part("thinking")]
        if kind in _SETTINGS:
            return "system", [opaque(message)]
        if kind == "item_reference":
            # What it holds and needs is unseen. As a call left open, it keeps its turn in view.
            return "assistant", [Part("call", "", str(message["id"]), kind, late=True)]
        if kind == "image_generation_call":
            return "assistant", [Part("media", "image", str(message.get("id")), "", UNSEEN_IMAGE)]
        if kind in ("compaction", "compaction_trigger", "agent_message"):
            return "user", [opaque(message)]
        return _read_tool_item(kind, message)

    def edit(self, message: Json, edit: Edit) -> Json | None:
        # Reasoning always stays: the provider drops what no longer matches by itself.
        if edit.drop_id and _kind(message) in _NEED_NO_ID:
            message = {key: value for key, value in message.items() if key != "id"}
        shortened = edit.results.get(str(message.get("call_id") or message.get("id")))
        if shortened is None:
            return message
        if message["type"] == _SHELL_OUTPUT and isinstance(message.get("output"), list):
            outcome = nested(message["output"][-1], "outcome")
            return {**message, "output": [{"stdout": shortened, "stderr": "", "outcome": outcome}]}
        field = "result" if message["type"] == "program_output" else "output"
        is_text = isinstance(message.get(field), str | list)
        return {**message, field: shortened} if is_text else message

    def can_carry(self, call: Item, result: Item, call_id: str) -> bool:
        answer = msgspec.json.decode(result.raw)
        # What a program calls is answered to that program.
        direct = nested(msgspec.json.decode(call.raw), "caller", "type") in (None, "direct")
        if answer["type"] == _SHELL_OUTPUT:
            return direct and bool(_last_stream(answer))
        has_text = answer["type"] in _TEXT_OUTPUTS
        return direct and has_text and isinstance(answer.get("output"), str | list | None)

    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        if message["type"] == _SHELL_OUTPUT:
            *earlier, last = message["output"]
            stream = _last_stream(message)
            return {**message, "output": [*earlier, {**last, stream: last[stream] + text}]}
        marker = marker if message["type"] in _BLOCK_OUTPUTS else {}
        return {**message, "output": self._extended(message.get("output"), text, marker)}

    def usage(self, reported: Json) -> Usage:
        details = reported.get("input_tokens_details")
        return Usage(
            input=count(reported, "input_tokens"),
            output=count(reported, "output_tokens"),
            cache_read=count(details, "cached_tokens"),
            cache_write=count(details, "cache_write_tokens"),
            cache_write_long=count(details, "cache_write_tokens_details", "ttl_12h_tokens"),
            services=read_services(reported),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        filtered = nested(reply, "incomplete_details", "reason") == "content_filter"
        return reply["output"], "refusal" if filtered else reply.get("status"), reply.get("usage")

    def mode(self, fields: Mapping[str, Any], last: Item | None) -> Mode:
        if fields.get("previous_response_id") or fields.get("conversation"):
            return "stored"
        triggered = last and _type(last) == "compaction_trigger"
        return "reuse" if triggered or fields.get("context_management") else "fold"

    def state(self, folded: Sequence[Item]) -> list[Item]:
        named = [
            item
            for item in folded
            if item.role == "system" or (item.parts and item.parts[0].name in _STATE)
        ]
        newest = {_type(item): item for item in named if _type(item) in _NEWEST_ONLY}
        return [
            item
            for item in named
            if item.role == "system"
            or _type(item) in _TOOL_LISTS
            or newest.get(_type(item)) is item
        ]

    def orphans(self, items: Sequence[Item], shown: Sequence[int]) -> Container[int]:
        """One reasoning item may lead several calls, and a cut can fall after a result."""
        found, previous, lost = set(), -1, False
        for position in shown:
            for skipped in range(position - 1, previous, -1):
                if _leads(items[skipped]):
                    lost = items[skipped].has("thinking")
                    break
            lost, previous = lost and not _leads(items[position]), position
            if lost and items[position].role == "assistant":
                found.add(position)
        return found

    def arrange(
        self, opening: list[Any], state: list[Json], kept: list[tuple[Item, Any]]
    ) -> list[Any]:
        # A compaction item stands for all before it, and an update goes before a user message.
        before = [item for item in state if item.get("type") == "compaction"]
        updates: list[Json] = []
        after: list[Json] = []
        for item in state:
            if item.get("type") == _UPDATE:
                updates.append(item)
                if item.get("tools"):  # it may take away a tool that was declared earlier
                    before, after = before + after, []
            elif item.get("type") != "compaction":
                # With its id, a call would need the reasoning item that was folded.
                after.append(without(item, "id") if item.get("type") == _TOOL_SEARCH else item)
        if updates:
            before.append(_merged(updates))
        return [*before, *opening, *after, *(entry for _, entry in kept)]


def _kind(item: Json) -> Any:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _last_stream(shell_output: Json) -> str:
    """The field that holds the end of what the commands printed, or "" if there is none."""
    last = (blocks_of(shell_output.get("output")) or [None])[-1]
    stream = "stderr" if nested(last, "stderr") else "stdout"
    return stream if isinstance(nested(last, stream), str) else ""


def _leads(item: Item) -> bool:
    return item.role == "user" or item.has("thinking")


def _type(item: Item) -> str:
    """The type of an item that holds state. A tool's name must not pass for one."""
    named = (p.name for p in item.parts if p.kind != "call" or p.name == _TOOL_SEARCH)
    return next(named, "")


def _read_tool_item(kind: str, item: Json) -> tuple[Role, list[Part]]:
    call_id = item.get("call_id") or item.get("approval_request_id") or item.get("id")
    if kind == "tool_search_output":
        return "tool", [Part("result", readable(item.get("tools")), str(call_id), kind)]
    if kind.endswith(("_output", "_response")):
        return "tool", read_result(call_id, item.get("output", item.get("result")))
    if "call_id" in item or kind in ("mcp_approval_request", "mcp_call", _TOOL_SEARCH):
        arguments: Any = next((item[key] for key in _ARGUMENTS if item.get(key)), {})
        name, late = item.get("name") or kind, bool(item.get("async")) or kind == "program"
        if kind != "mcp_call":
            return "assistant", [read_call(call_id, name, arguments, late)]
        # The provider ran it. If it was approved first, it belongs with that approval.
        result = read_result(call_id, item.get("output"))
        approved = item.get("approval_request_id")
        return "assistant", result if approved else [read_call(call_id, name, arguments), *result]
    return "assistant", [opaque(item)]


def _merged(updates: list[Json]) -> Json:
    merged: Json = {}
    for update in updates:
        for setting, value in update.items():
            if setting == "id" or value is None:
                continue
            if isinstance(value, dict) and isinstance(earlier := merged.get(setting), dict):
                value = _merged_tools(earlier, value) if setting == "tools" else earlier | value
            merged[setting] = value
    return merged


def _merged_tools(earlier: Json, later: Json) -> Json:
    if later.get("replace") is not None:
        return later
    added, removed = blocks_of(later.get("add")), blocks_of(later.get("remove"))
    changed = {_tool_key(tool) for tool in (*added, *removed)}

    def unchanged(field: str) -> list[Json]:
        return [tool for tool in blocks_of(earlier.get(field)) if _tool_key(tool) not in changed]

    if earlier.get("replace") is not None:
        return {"replace": unchanged("replace") + added}
    both = {"add": unchanged("add") + added, "remove": unchanged("remove") + removed}
    return {field: tools for field, tools in both.items() if tools}


def _tool_key(tool: Any) -> bytes:
    names = [nested(tool, key) for key in ("namespace", "server_label", "name")]
    return msgspec.json.encode(names if any(names) else nested(tool, "type"))
