"""OpenAI's Responses."""

import re
from collections.abc import Container, Sequence
from functools import partial
from typing import Any

import msgspec

from fanfold.dialects.attachments import PICTURES, Attachment
from fanfold.dialects.base import Edit, Endpoint, Fields, Mode, PendingCall, TurnOptions
from fanfold.dialects.blocks import opaque, read_block, read_call, read_result, readable, role_of
from fanfold.dialects.chat import OPENAI
from fanfold.dialects.media import UNSEEN_IMAGE
from fanfold.dialects.role_content import RoleContentDialect, text_content
from fanfold.dialects.services import read_services
from fanfold.dialects.streaming import Assembler, EventFields, ReplyEvent, TypedBlock
from fanfold.dialects.summaries import SummaryCall
from fanfold.dialects.values import Json, block_types, blocks_of, count, nested, without
from fanfold.events import Usage
from fanfold.items import Item, Part, Role

_OPENING = re.compile(rb'"type": ?"(?:response\.(?:created|queued|in_progress)|keepalive)"')
_OPENAIS_OWN_TOOLS = re.compile(
    r"web_search\w*|file_search|tool_search|code_interpreter|image_generation|shell"
)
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


class _ResponsesEvent(EventFields):
    output: list[TypedBlock] | str | None = None
    response: "_ResponsesEvent | None" = None


_EVENT = msgspec.json.Decoder(_ResponsesEvent)


class Responses(RoleContentDialect):
    name = "responses"
    title = "Responses"
    provider = OPENAI
    path = "/responses"
    history_field = "input"
    text_block = "input_text"
    instruction_fields = ("instructions", "tools", "text")
    reply_fields = ("max_output_tokens",)
    prompt_fields = ("instructions",)
    stored_notice = (
        "This conversation's history lives on the provider (previous_response_id or "
        "conversation), so it can't be folded. Send the whole history as `input`, with "
        "store=false."
    )

    def endpoint(self, path: str) -> Endpoint | None:
        return (
            super().endpoint(path)
            or self._endpoint_at(path, "/responses/input_tokens", generates=False)
            or self._endpoint_at(path, "/responses/compact", generates=False, billed=True)
        )

    def stops_with_client(self, fields: Fields, url: str) -> bool:
        return super().stops_with_client(fields, url) and not fields.get("background")

    def as_list(self, history: msgspec.Raw) -> msgspec.Raw:
        if bytes(memoryview(history)[:1]) != b'"':
            return history
        return msgspec.Raw(b'[{"role":"user","content":%s}]' % bytes(history))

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

    def write(self, role: Role, parts: Sequence[Part]) -> list[Json]:
        words = text_content(parts, "output_text" if role == "assistant" else "input_text")
        items: list[Json] = [{"role": role, "content": words}] if words != [] else []
        for part in parts:  # a call or a result is an item of its own
            if part.kind == "call":
                call = {"call_id": part.id, "name": part.name, "arguments": part.text}
                items.append({"type": "function_call", **call})
            elif part.kind == "result":
                items.append(_result(part.id, part.text))
        return items

    def attachment_block(self, attachment: Attachment) -> Json | None:
        if attachment.media_type in PICTURES:
            return {"type": "input_image", "image_url": attachment.data_url}
        file = {"type": "input_file", "filename": attachment.filename}
        is_document = attachment.label.startswith("document")
        return {**file, "file_data": attachment.data_url} if is_document else None

    def _attach(self, results: Sequence[Json], blocks: list[list[Json]]) -> list[Json]:
        return [
            {**result, "output": [self._text_content(result["output"]), *own]} if own else result
            for result, own in zip(results, blocks, strict=True)
        ]

    def tool_declaration(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        # Strict mode, the default, would make every argument required.
        return {"type": "function", **function, "strict": False}

    def pending_call(self, call: Json) -> PendingCall | None:
        if call.get("type") != "function_call":
            return None
        return PendingCall(call["name"], call["arguments"], partial(_result, call["call_id"]))

    def turn_fields(self, options: TurnOptions) -> Json:
        include = {"include": ["reasoning.encrypted_content"]} if options.encrypts_reasoning else {}
        return {**super().turn_fields(options), "store": False, **include}

    def _can_switch_off(self, model: str, hosted: set[str]) -> bool:
        own = all(map(_OPENAIS_OWN_TOOLS.fullmatch, hosted))
        return own and bool(re.match(OPENAI.models, model))

    def _summary_limits(self, call: SummaryCall, client: Fields) -> Json:
        return {"store": False, **super()._summary_limits(call, client)}

    def _without_orders(self, history: list[Json]) -> list[Json]:
        if history[-1].get("type") == "compaction_trigger":
            history = history[:-1]
        formats = [kind for item in history if (kind := nested(item, "text", "format", "type"))]
        if formats and formats[-1] != "text":
            return [*history, {"type": _UPDATE, "text": {"format": {"type": "text"}}}]
        return history

    def read_event(self, data: bytes) -> ReplyEvent:
        outer = _EVENT.decode(data)
        inner = outer.response or outer
        return inner.event(data, inner.output)

    def only_opens(self, data: bytes) -> bool:
        return bool(_OPENING.search(data))

    def assembler(self) -> Assembler:
        return _ResponsesAssembler()

    def recognises_usage(self, reported: Container[str]) -> bool:
        return "input_tokens_details" in reported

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
        stop = "refusal" if _is_filtered(reply) else reply.get("status")
        return reply["output"], stop, reply.get("usage")

    def mode(self, fields: Fields, last: Item | None) -> Mode:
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
        # One reasoning item may lead several calls, and a cut can fall after a result.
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


class _ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def take(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return str(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.take_whole(event["response"])
        return ""

    def take_whole(self, reply: Json) -> None:
        self._items = reply.get("output") or self._items
        filtered = _is_filtered(reply)
        self.ended, self.cut_off = True, reply.get("status") == "incomplete" and not filtered
        self.refused = filtered or any("refusal" in block_types(item) for item in self._items)
        self.error = reply if reply.get("error") else None

    def messages(self) -> list[Json]:
        items = list(self._items)
        while items and items[-1].get("type") == "reasoning":  # refused without a follower
            items.pop()
        return items


def _is_filtered(reply: Json) -> bool:
    return bool(nested(reply, "incomplete_details", "reason") == "content_filter")


def _result(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def _kind(item: Json) -> Any:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _last_stream(shell_output: Json) -> str:
    """Returns the field that holds the end of what the commands printed, if there is one."""
    last = (blocks_of(shell_output.get("output")) or [None])[-1]
    stream = "stderr" if nested(last, "stderr") else "stdout"
    return stream if isinstance(nested(last, stream), str) else ""


def _leads(item: Item) -> bool:
    return item.role == "user" or item.has("thinking")


def _type(item: Item) -> str:
    """Returns the type of an item that holds state. A tool's name must not pass for one."""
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
