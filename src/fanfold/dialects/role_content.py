"""What the APIs whose messages are a `role` and a `content` have in common."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import msgspec

from fanfold.dialects.base import HOUR, Dialect, Fields, TurnOptions
from fanfold.dialects.blocks import MARKERS, last_cache_control, marked, unmarked
from fanfold.dialects.summaries import Cached, Quirk, SummaryCall, brings_tools, hosted_tools
from fanfold.dialects.values import Json, blocks_of, count, nested, without
from fanfold.items import Item, Part

# Gateways accept one provider's fields in another's API, so these lists are not split by dialect.
# How a request is addressed, whose it is, and where its user lets it be processed and logged.
_ROUTING_FIELDS = (
    *("anthropic_version", "provider", "providerOptions", "inference_geo", "options", "keep_alive"),
    *("user", "safety_identifier", "guardrails", "no-log"),
)
# What shapes the prompt or finds its cache. Any other field is left out: it may shape or store
# the client's own reply, or switch on something that a gateway runs.
_CACHED_FIELDS = (
    *("model", "system", "instructions", "tools", "functions", "parallel_tool_calls"),
    *("tool_choice", "function_call", "text", "output_config", "verbosity", "anthropic_beta"),
    *("thinking", "think", "reasoning", "reasoning_effort", "reasoning_format", "reasoning_split"),
    *("enable_thinking", "thinking_budget", "preserve_thinking"),
    *("chat_template", "chat_template_kwargs", "documents", "speed"),
    *("cache_control", "cache_prompt", "cache_salt", "id_slot", "session_id"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_CHARGES_FOR_WRITES = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")  # and makes them unasked


class RoleContentDialect(Dialect):
    """The base of Chat Completions, Responses, Messages and Ollama's API."""

    text_block: ClassVar[str] = "text"  # the type of a user's text
    no_tool_choice: ClassVar[Json | str] = "none"
    roles: ClassVar[tuple[str, ...]] = ("system", "developer", "user", "assistant", "tool")

    def cache_lifetime(self, fields: Fields, newest: Sequence[Item]) -> int:
        # Most promise a least lifetime only, so these are on the long side.
        kept = "prompt_cache_retention" in fields or "prompt_cache_options" in fields
        return 24 * HOUR if kept else HOUR

    # Building a view

    def user_message(self, text: str, marker: Json | None = None) -> Json:
        return {"role": "user", "content": self._extended("", text, marker or {})}

    def append(self, message: Json, call_id: str, text: str, marker: Json) -> Json:
        return {**message, "content": self._extended(message.get("content"), text, marker)}

    def last_marker(self, items: Iterable[Item]) -> Json:
        for item in items:
            if item.marked and item.role != "system":
                for block in reversed(blocks_of(msgspec.json.decode(item.raw).get("content"))):
                    if marker := {name: block[name] for name in MARKERS if nested(block, name)}:
                        return marker
        return {}

    def joined(self, first: Json, second: Json) -> Json | None:
        if not first.get("role") == second.get("role") == "user":
            return None
        one, other = first.get("content"), second.get("content")
        if isinstance(one, str) and isinstance(other, str):
            return {**first, **second, "content": f"{one}\n\n{other}"}
        blocks = [
            [{"type": self.text_block, "text": each}] if isinstance(each, str) else blocks_of(each)
            for each in (one, other)
        ]
        return {**first, **second, "content": blocks[0] + blocks[1]}

    def capped(self, fields: Fields, model: str, max_tokens: int) -> Json:
        return {self._cap_fields(model)[0]: max_tokens}

    def _text_content(self, text: str) -> Json:
        return {"type": self.text_block, "text": text}

    def _extended(self, content: Any, text: str, marker: Json) -> str | list[Any]:
        """Appends text. Clients turn a string into a block to mark it, so both read alike."""
        if isinstance(content, str | None) and not marker:
            return (content or "") + text
        blocks = [{"type": self.text_block, "text": content}] if isinstance(content, str) else []
        blocks = blocks or list(blocks_of(content))
        if not (blocks and isinstance(nested(blocks[-1], "text"), str)):
            blocks.append({"type": self.text_block, "text": ""})
        return [*blocks[:-1], {**blocks[-1], "text": blocks[-1]["text"] + text, **marker}]

    def _cap_fields(self, model: str, local: bool = False) -> tuple[str, ...]:
        """Returns the names of the reply's cap, with the one to set first."""
        return self.reply_fields

    # Writing messages and requests

    def request_body(self, model: str, prompt: list[tuple[str, str]], history: list[Any]) -> Json:
        lead = [{"role": role, "content": text} for role, text in prompt]
        return {"model": model, self.history_field: [*lead, *history]}

    def turn_fields(self, options: TurnOptions) -> Json:
        fields: Json = {"stream": True}
        if options.tools:
            fields["tools"] = options.tools
            if not options.may_call:
                fields["tool_choice"] = self.no_tool_choice
        return fields

    def prefill_message(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    # Asking for a summary

    def summary_request(self, call: SummaryCall, client: Fields | None) -> Json:
        fields = {"model": call.model} if client is None else client
        body = {name: fields[name] for name in _ROUTING_FIELDS if name in fields}
        if "model" in fields:  # else the URL names it
            body["model"] = call.model
        _write_no_cache(body, call)
        self._limit_summary(body, call, fields)
        return {**body, self.history_field: [self.user_message(call.text)]}

    def summary_follow_up(
        self, call: SummaryCall, client: Fields, view: list[Json], last: Json, cached: Cached
    ) -> Json | None:
        hosted = hosted_tools(client, view)
        if brings_tools(client) or (hosted and not self._can_switch_off(call.model, hosted)):
            return None
        if Quirk.NO_USER_AFTER_TOOL in call.quirks and view[-1].get("role") == "tool":
            return None
        kept = (*_ROUTING_FIELDS, *_CACHED_FIELDS)
        body = {name: client[name] for name in kept if name in client}
        cached = min(cached, self._free_the_reply(body, client, call.model))
        if hosted:
            body["tool_choice"] = "none"
        self._limit_summary(body, call, client)

        before, after = self._split_for_summary(view)
        if after:  # the cache ends past the place for the new message
            cached = min(cached, Cached.EARLIER_REQUEST)
        if cached is Cached.INSTRUCTIONS and client.get("speed") == "fast":
            cached = Cached.NOTHING  # their hit is not worth the premium on all the rest
        marker = body.pop("cache_control", None) or last_cache_control([*after, last])
        before = self._without_orders(_marked_for_reading(before, cached, marker))
        if not cached:
            body |= {name: unmarked(body[name]) for name in ("system", "tools") if name in body}
            body.pop("speed", None)  # its premium was worth paying only for its cache
            _write_no_cache(body, call)
        message = self.user_message(call.text)
        # Some local models' chat templates refuse two user messages in a row.
        if call.local and (both := self.joined(before[-1], message)):
            before.pop()
            message = both
        return {**body, self.history_field: [*before, message, *unmarked(after)]}

    def thinking_budget(self, fields: Fields) -> int:
        return count(fields.get("thinking"), "budget_tokens")

    def keeps_thinking(self, fields: Fields) -> bool:
        edits = blocks_of(nested(fields, "context_management", "edits"))
        return any(nested(edit, "keep") in ("all", {"type": "all"}) for edit in edits)

    def _can_switch_off(self, model: str, hosted: set[str]) -> bool:
        """Whether a `tool_choice` of none stops these hosted tools, and keeps the cache."""
        return False

    def _caches_tool_choice(self, model: str) -> bool:
        """Whether another `tool_choice` loses the cache of the history."""
        return "claude" in model

    def _split_for_summary(self, view: list[Json]) -> tuple[list[Json], list[Json]]:
        """Splits a view at the place for the summary's message."""
        return view, []

    def _without_orders(self, history: list[Json]) -> list[Json]:
        """Cancels whatever in the history itself would shape the reply."""
        return history

    def _free_the_reply(self, body: Json, client: Fields, model: str) -> Cached:
        """Takes out what would force the reply's form. Returns how much of the cache survives."""
        cached = Cached.ALL
        for name in ("tool_choice", "function_call"):
            choice = client.get(name)
            if choice and (nested(choice, "type") or choice) not in ("auto", "none"):
                del body[name]
                if self._caches_tool_choice(model):
                    cached = Cached.INSTRUCTIONS
        formats = [client.get("response_format"), client.get("output_format")]
        for name in ("text", "output_config"):
            if name in body:
                formats.append(nested(body[name], "format"))
                body[name] = without(body[name], "format")
        # Clearing shapes the prompt and so stays; the provider's compaction must not run here.
        edits = nested(client, "context_management", "edits") or ()
        if clearing := [edit for edit in edits if not edit["type"].startswith("compact")]:
            body["context_management"] = {"edits": clearing}
        body |= self._summary_labels(client)
        if client.get("service_tier") in ("flex", "standard_only", "default"):  # no premium
            body["service_tier"] = client["service_tier"]
        has_schema = any(nested(form, "type") == "json_schema" for form in formats)
        return Cached.NOTHING if has_schema else cached

    def _summary_labels(self, client: Fields) -> Json:
        """Returns any further fields that say whose the request is."""
        return {}

    def _limit_summary(self, body: Json, call: SummaryCall, client: Fields) -> None:
        """Caps the reply, and turns storing and streaming off."""
        if Quirk.NO_UNSTREAMED_THINKING in call.quirks:
            body["enable_thinking"] = False
        body |= self._summary_limits(call, client)

    def _summary_limits(self, call: SummaryCall, client: Fields) -> Json:
        """Returns the reply's cap, under the name that the client uses."""
        names = sorted(self._cap_fields(call.model, call.local), key=lambda n: not client.get(n))
        return {names[-1 if Quirk.OTHER_CAP_NAME in call.quirks else 0]: call.cap}


def text_content(parts: Sequence[Part], kind: str) -> str | list[Json]:
    """Writes the text among some parts: a string if there is one, else blocks of this `kind`."""
    texts = [part.text for part in parts if part.kind == "text"]
    return texts[0] if len(texts) == 1 else [{"type": kind, "text": text} for text in texts]


def _marked_for_reading(messages: list[Json], cached: Cached, marker: Any) -> list[Json]:
    """Removes the markers past what is cached, where they would only pay for a write."""
    roles = [message.get("role") for message in messages]
    if cached is Cached.ALL:
        end = len(messages)
    elif cached is Cached.EARLIER_REQUEST and "assistant" in roles:
        end = len(roles) - 1 - roles[::-1].index("assistant")
    else:
        instructions = (role in ("system", "developer") for role in roles)
        end = [*instructions, False].index(False) if cached else 0
        marker = None
    kept = messages[:end]
    if marker and not last_cache_control(kept[-1:]):
        kept = marked(kept, marker)
    return [*kept, *unmarked(messages[end:])]


def _write_no_cache(body: Json, call: SummaryCall) -> None:
    if _CHARGES_FOR_WRITES.match(call.model) and Quirk.NO_CACHE_OPTIONS not in call.quirks:
        body["prompt_cache_options"] = {"mode": "explicit"}
