"""Google's `generateContent`, on the Gemini API and on Vertex AI.

The model and streaming are chosen by the URL. Any field may be in camelCase or in snake_case.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from fanfold.dialects.attachments import PDF, Attachment
from fanfold.dialects.base import (
    Dialect,
    Edit,
    Endpoint,
    Fields,
    PendingCall,
    Provider,
    TurnOptions,
)
from fanfold.dialects.blocks import opaque, read_call, readable, role_of
from fanfold.dialects.media import read_file
from fanfold.dialects.protojson import get, only, snake_case, spelling
from fanfold.dialects.services import read_services
from fanfold.dialects.streaming import Assembler, ReplyEvent
from fanfold.dialects.summaries import Cached, SummaryCall, brings_tools
from fanfold.dialects.values import Json, blocks_of, count, nested, without
from fanfold.events import Usage
from fanfold.items import Part, Role

_ENDPOINT = re.compile(
    r"/(?:models|tunedModels|endpoints)/([^:]{1,200}):"
    r"(generateContent|streamGenerateContent|countTokens)/?$"
)
_IMAGE_TOKENS, _PAGE_TOKENS = 1_120, 560  # at Gemini 3's default resolution, whatever the size
_TEXT_KEYS = ("output", "result", "content", "error")  # where clients put a function's text
_APPENDED = "fanfold"  # the key for text that is added to any other response
_UNSIGNED = "skip_thought_signature_validator"  # Google's value for another model's call
_CALL_ID = re.compile(r"([^#@]*)(?:#(.*)|@\d+)", re.DOTALL)
# Whose a request is, and how its user has it screened and logged.
_OF_THE_ROUTE = ("safetySettings", "modelArmorConfig", "labels", "store")
_OF_THE_PROMPT = ("systemInstruction", "tools", "toolConfig")
_CLIENTS_TOOLS = ("functionDeclarations", "computerUse")
_TAKEN = ("image/png", "image/jpeg", "image/webp", PDF, "audio/", "video/")
_STOPS = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length", None: "end"}
_ERRORS = {
    "authentication_error": (401, "UNAUTHENTICATED"),
    "not_found_error": (404, "NOT_FOUND"),
    "api_error": (502, "UNAVAILABLE"),
}


class _Candidate(msgspec.Struct, rename="camel"):
    finish_reason: Any = None


class _GeminiChunk(msgspec.Struct, rename="camel"):
    response_id: Any = None
    usage_metadata: Json | None = None
    candidates: list[_Candidate] | None = None
    error: Any = None


_CHUNK = msgspec.json.Decoder(_GeminiChunk)


class Gemini(Dialect):
    name = "gemini"
    title = "Gemini"
    provider = Provider(
        "gemini", "https://generativelanguage.googleapis.com", r"gemini-", "gemini-3.8-flash"
    )
    path = "/models/"
    version_header = "x-goog-api-client"
    history_field = "contents"
    prompt_fields = ("systemInstruction", "system_instruction", "cachedContent", "cached_content")
    instruction_fields = (*prompt_fields, "tools")
    secret_tool_keys = (
        *("mcpServers", "mcp_servers", "retrieval", "googleMaps", "google_maps"),
        *("parallelAiSearch", "parallel_ai_search", "exaAiSearch", "exa_ai_search"),
    )
    notable = re.compile(rb'"(?:usageMetadata|error)": ?[{"]')
    usage_holder = "usageMetadata"
    streams_arrays = True
    results_together = True
    results_field = "parts"

    # Addresses and keys

    def endpoint(self, path: str) -> Endpoint | None:
        match = _ENDPOINT.search(path)
        return Endpoint(self, match[2] != "countTokens", match[1]) if match else None

    def address(self, base: str, model: str = "", stream: bool = False) -> str:
        place, _, query = base.partition("?")
        place = place.rstrip("/") + ("" if self._is_versioned(place) else "/v1beta")
        method = "streamGenerateContent" if stream else "generateContent"
        query = "&".join(filter(None, ["alt=sse" * stream, query]))
        url = f"{place}/models/{quote(model.removeprefix('models/'))}:{method}"
        return f"{url}?{query}" if query else url

    def unstreamed(self, url: str) -> str:
        place, _, query = re.sub(r"(:|%3A)streamG", r"\1g", url).partition("?")
        query = "&".join(pair for pair in query.split("&") if not re.match(r"(\$|%24)?alt=", pair))
        return f"{place}?{query}" if query else place

    def auth_headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    # Reading a request

    def recognises(self, message: Json) -> bool:
        typed = any(nested(part, "type") for part in _parts(message))
        return "parts" in message and "content" not in message and not typed

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        if "content" in message:
            raise KeyError("parts")
        role = role_of({"role": message.get("role") or "user"})
        return role, [read for part, ids in _identified(message) for read in _read(part, ids)]

    def as_list(self, history: msgspec.Raw) -> msgspec.Raw:
        single = bytes(memoryview(history)[:1]) == b"{"
        return msgspec.Raw(b"[%s]" % bytes(history)) if single else history

    def from_sdk(self, arguments: Fields) -> Fields:
        """The SDK takes most fields inside `config`, and bare strings and parts for messages."""
        config = dict(arguments.get("config") or {})  # its own objects iterate as pairs
        fields = {name: get(config, name) for name in ("systemInstruction", "cachedContent")}
        if isinstance(prompt := fields["systemInstruction"], list):
            fields["systemInstruction"] = {"parts": list(map(_as_part, prompt))}
        tools = config.get("tools") or ()  # the SDK alone can declare a function or a session
        fields["tools"] = [t for t in tools if isinstance(t, dict) or hasattr(t, "model_dump")]
        if cap := get(config, "maxOutputTokens"):
            fields["generationConfig"] = {"maxOutputTokens": cap}
        given = {name: value for name, value in fields.items() if value}
        contents = _as_contents(arguments.get("contents"))
        return {**without(dict(arguments), "config"), **given, "contents": contents}

    def has_stored_prompt(self, fields: Fields) -> bool:
        return bool(get(fields, "cachedContent"))

    def prompt_blocks(self, value: Any) -> list[Json] | None:
        parts = _parts(value) if isinstance(value, dict) else []
        return [{"type": "text", "text": nested(part, "text") or ""} for part in parts]

    def reply_room(self, fields: Fields) -> int:
        return _count(fields, "generationConfig", "maxOutputTokens")

    def reply_count(self, fields: Fields) -> int:
        return max(1, _count(fields, "generationConfig", "candidateCount"))

    # Building a view

    def user_message(self, text: str, marker: Json | None = None) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def edit(self, message: Json, edit: Edit) -> Json | None:
        # Thoughts always stay: a signature is not bound to what precedes it, and calls need theirs.
        for id, text in edit.results.items():
            message = _with_result(message, id, text, appended=False)
        return message

    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        return _with_result(message, call_id, text, appended=True)

    def joined(self, first: Json, second: Json) -> Json | None:
        if any(message.get("role") not in ("user", None) for message in (first, second)):
            return None
        return {"role": "user", "parts": [*_parts(first), *_parts(second)]}

    def capped(self, fields: Fields, model: str, max_tokens: int) -> Json:
        key = spelling(fields, "generationConfig")
        config = fields.get(key) or {}
        return {key: {**config, spelling(config, "maxOutputTokens"): max_tokens}}

    # Writing messages and requests

    def write(self, role: Role, parts: Sequence[Part]) -> list[Json]:
        speaker = "model" if role == "assistant" else "user"
        return [{"role": speaker, "parts": list(map(_written, parts))}]

    def call_id(self, name: str, id: str) -> str:
        return f"{name}#{id}"

    def attachment_block(self, attachment: Attachment) -> Json | None:
        blob = {"mimeType": attachment.media_type, "data": attachment.base64}
        return {"inlineData": blob} if attachment.media_type.startswith(_TAKEN) else None

    def tool_declaration(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parametersJsonSchema": schema}
        return {"functionDeclarations": [function]}

    def pending_call(self, call: Json) -> PendingCall | None:
        call = get(call, "functionCall") or call
        if call.keys() & {"type", "arguments", "function"} or not call.get("name"):
            return None
        named = {key: call[key] for key in ("id", "name") if call.get(key)}
        return PendingCall(
            call["name"],
            call.get("args") or {},
            lambda text: {"functionResponse": {**named, "response": {"output": text}}},
        )

    def request_body(self, model: str, prompt: list[tuple[str, str]], history: list[Any]) -> Json:
        parts = [{"text": text} for _, text in prompt]
        return {**({"systemInstruction": {"parts": parts}} if parts else {}), "contents": history}

    def turn_fields(self, options: TurnOptions) -> Json:
        functions = [each for tool in options.tools for each in tool["functionDeclarations"]]
        fields: Json = {"tools": [{"functionDeclarations": functions}]} if functions else {}
        if functions and not options.may_call:
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        return fields

    # Asking for a summary

    def summary_request(self, call: SummaryCall, client: Fields | None) -> Json:
        body = only(client or {}, _OF_THE_ROUTE)
        if get(client, "serviceTier") == "flex":  # any other tier costs the same or more
            body["serviceTier"] = "flex"
        contents = [self.user_message(call.text)]
        return {**body, "generationConfig": {"maxOutputTokens": call.cap}, "contents": contents}

    def summary_follow_up(
        self, call: SummaryCall, client: Fields, view: list[Json], last: Json, cached: Cached
    ) -> Json | None:
        tools = blocks_of(client.get("tools"))
        kinds = {snake_case(kind) for tool in tools for kind in tool if tool[kind] is not None}
        if brings_tools(client) or not kinds <= set(map(snake_case, _CLIENTS_TOOLS)):
            return None
        body = self.summary_request(call, client) | only(client, _OF_THE_PROMPT)
        if str(get(body, "toolConfig", "functionCallingConfig", "mode")).upper() == "ANY":
            del body["toolConfig"]
        config = get(client, "generationConfig")
        body["generationConfig"] |= only(config, ("thinkingConfig", "mediaResolution"))
        return {**body, "contents": [*view, *body["contents"]]}

    def thinking_budget(self, fields: Fields) -> int:
        return _count(fields, "generationConfig", "thinkingConfig", "thinkingBudget")

    def keeps_thinking(self, fields: Fields) -> bool:
        return True

    # Reading a reply

    def read_event(self, data: bytes) -> ReplyEvent:
        chunk = _CHUNK.decode(data)
        event = ReplyEvent(chunk.response_id, chunk.usage_metadata)
        event.error = msgspec.json.encode(chunk.error) if chunk.error else b""
        event.provisional = any(not each.finish_reason for each in chunk.candidates or ())
        return event

    def recognises_usage(self, reported: Container[str]) -> bool:
        return "promptTokenCount" in reported or "prompt_token_count" in reported

    def usage(self, reported: Json) -> Usage:
        prompt = _count(reported, "promptTokenCount")
        # Vertex reports the tier as ON_DEMAND_FLEX, and the SDK's objects hold enums.
        tier = get(reported, "serviceTier") or get(reported, "trafficType")
        tier = str(getattr(tier, "value", tier)).lower().rpartition("_")[2]
        return Usage(
            input=prompt + _count(reported, "toolUsePromptTokenCount"),
            output=_count(reported, "candidatesTokenCount")
            + _count(reported, "thoughtsTokenCount"),
            cache_read=_count(reported, "cachedContentTokenCount"),
            context=prompt,
            services=read_services({"service_tier": tier}),
        )

    def open_reply(self, reply: Json) -> tuple[list[Json], Any, Any]:
        usage = reply.get("usageMetadata")
        if nested(reply, "promptFeedback", "blockReason"):
            return [], "refusal", usage
        candidate = reply["candidates"][0]
        stop = _STOPS.get(candidate.get("finishReason"), "refusal")
        return [candidate.get("content") or {}], stop, usage

    def assembler(self) -> Assembler:
        return _GeminiAssembler()

    def error(self, message: str, kind: str = "invalid_request_error", code: str = "") -> Json:
        number, status = _ERRORS.get(kind, (400, "INVALID_ARGUMENT"))
        return {"error": {"code": number, "message": message, "status": status}}


class _GeminiAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[Json] = []

    def take(self, event: Json) -> str:
        candidate = (event.get("candidates") or [{}])[0]
        reason = candidate.get("finishReason") or nested(event, "promptFeedback", "blockReason")
        self.ended |= bool(reason)
        self.cut_off |= _STOPS.get(reason) == "length"
        self.refused |= bool(reason) and reason not in _STOPS
        parts = _parts(candidate.get("content") or {})
        for part in parts:
            # A signature stays on the part that it came with.
            if self._parts and self._parts[-1].keys() == part.keys() <= {"text", "thought"}:
                self._parts[-1]["text"] += part["text"]
            elif part != {"text": ""}:
                self._parts.append(dict(part))
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))

    def take_whole(self, reply: Json) -> None:
        self.take(reply)

    def messages(self) -> list[Json]:
        return [{"role": "model", "parts": self._parts}] if self._parts else []


def _parts(message: Json) -> list[Any]:
    return blocks_of(message.get("parts"))


def _identified(message: Json) -> Iterator[tuple[Json, tuple[str, str]]]:
    """Yields each part with the id and the alias of its call or response.

    Either side may lack the API's id, and then they pair by name, in order. The name is in both,
    because a response has to repeat it.
    """
    seen = Counter[str]()
    for part in _parts(message):
        if function := get(part, "functionCall") or get(part, "functionResponse"):
            name = str(function.get("name"))
            by_order = f"{name}@{seen[name]}"
            seen[name] += 1
            yield part, (f"{name}#{id}", by_order) if (id := function.get("id")) else (by_order, "")
        else:
            yield part, ("", "")


def _read(part: Json, ids: tuple[str, str]) -> Iterator[Part]:
    text, thought = part.get("text"), part.get("thought")
    if thought or get(part, "thoughtSignature"):
        yield Part("thinking", str(text or "") if thought else "")
    if call := get(part, "functionCall"):
        yield replace(read_call(ids[0], call["name"], call.get("args") or {}), alias=ids[1])
    elif result := get(part, "functionResponse"):
        response = result.get("response")
        failed = bool(nested(response, "error"))
        yield Part("result", _text_of(response), ids[0], failed=failed, alias=ids[1])
        yield from (media for inner in _parts(result) for media in _read(inner, ("", "")))
    elif file := get(part, "inlineData") or get(part, "fileData"):
        kind, title = str(get(file, "mimeType")), str(get(file, "displayName") or "")
        source = str(file.get("data") or get(file, "fileUri"))
        yield read_file(kind, source, title, _IMAGE_TOKENS, _PAGE_TOKENS)
    elif isinstance(text, str):
        yield from [Part("text", text)] if text and not thought else []
    elif rest := {snake_case(k): v for k, v in part.items() if v and not k.startswith("thought")}:
        yield opaque({"type": min(rest), **rest})  # such as code that Google ran


def _text_key(response: Any) -> str | None:
    """The key of a function's response, if that is only text."""
    keys = list(without(response, "name")) if isinstance(response, dict) else []
    plain = len(keys) == 1 and keys[0] in _TEXT_KEYS and isinstance(response[keys[0]], str)
    return keys[0] if plain else None


def _text_of(response: Any) -> str:
    if key := _text_key(response):
        return str(response[key])
    appended = str(nested(response, _APPENDED) or "")
    return readable(without(response, _APPENDED)) + appended if response else ""


def _with_result(message: Json, id: str, text: str, appended: bool) -> Json:
    """The message with `text` after one function's response, or in its place."""

    def changed(part: Json) -> Json:
        field = spelling(part, "functionResponse")
        result, response = part[field], part[field].get("response") or {}
        response = response if isinstance(response, dict) else {"output": response}
        key = _text_key(response)
        if not appended:
            return {
                **part,
                field: {**without(result, "parts"), "response": {key or "output": text}},
            }
        added = {key or _APPENDED: f"{response.get(key or _APPENDED, '')}{text}"}
        return {**part, field: {**result, "response": {**response, **added}}}

    parts = [changed(part) if ids[0] == id else part for part, ids in _identified(message)]
    return {**message, "parts": parts}


def _written(part: Part) -> Json:
    if part.kind == "text":
        return {"text": part.text}
    own = _CALL_ID.fullmatch(part.id)
    name, id = own.groups() if own else (part.name or "tool", part.id)
    named = {"name": name, **({"id": id} if id else {})}
    if part.kind == "call":
        return {"functionCall": {**named, "args": part.arguments()}, "thoughtSignature": _UNSIGNED}
    response = {"error" if part.failed else "output": part.text}
    return {"functionResponse": {**named, "response": response}}


def _as_part(given: Any) -> Any:
    return {"text": given} if isinstance(given, str) else given


def _as_contents(given: Any) -> list[Any]:
    """Groups loose parts into messages, as the SDK does."""

    def role(entry: Any) -> str:
        fields = entry if isinstance(entry, Mapping) else getattr(entry, "__dict__", {})
        if "parts" in fields or "role" in fields:
            return ""
        return "model" if get(fields, "functionCall") else "user"

    runs = groupby(given if isinstance(given, list | tuple) else [given], role)
    return [
        message
        for kind, run in runs
        for message in ([{"role": kind, "parts": list(map(_as_part, run))}] if kind else run)
    ]


def _count(source: Any, *path: str) -> int:
    return count(get(source, *path))
