"""Puts a streamed reply together again, as the provider's own messages with their thinking."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from fanfold.dialects import Json
from fanfold.settings.schema import DialectName


class Stream(ABC):
    def __init__(self) -> None:
        self.ended = False  # the provider said that it was done
        self.cut_off = False  # at its limit on output
        self.error: Any = None

    def feed(self, events: bytes) -> Iterator[str]:
        """The text in some whole events."""
        for line in events.splitlines():
            if line.startswith(b"data:") and (data := line[5:].strip()):
                if data == b"[DONE]":
                    self.ended = True
                elif text := self._hear(msgspec.json.decode(data)):
                    yield text

    def _hear(self, event: Json) -> str:
        if event.get("error") or event.get("type") == "error":
            self.error = event
            return ""
        return self.take(event)

    @abstractmethod
    def take(self, event: Json) -> str: ...

    @abstractmethod
    def take_whole(self, reply: Json) -> None:
        """For a server that ignores `stream`."""

    @abstractmethod
    def messages(self) -> list[Json]: ...


class ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._calls: dict[Any, Json] = {}

    def take(self, event: Json) -> str:
        choice: Json = next(iter(event.get("choices") or ()), {})
        if reason := choice.get("finish_reason"):
            self.ended, self.cut_off = True, reason == "length"
        delta = dict(choice.get("delta") or {})
        for call in delta.pop("tool_calls", None) or ():
            self._take_call(dict(call))
        _merge(self._message, {key: value for key, value in delta.items() if key != "role"})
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
        _merge(entry["function"], {"arguments": text})


class MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}

    def take(self, event: Json) -> str:
        match event.get("type"):
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                return str(block.get("text") or "")
            case "content_block_delta":
                delta = {key: value for key, value in event["delta"].items() if key != "type"}
                if "citation" in delta:
                    delta = {"citations": [delta["citation"]]}
                _merge(self._blocks[event["index"]], delta)
                return str(delta.get("text") or "")
            case "message_delta":
                self._stopped(event["delta"].get("stop_reason"))
            case "message_stop":
                self.ended = True
        return ""

    def take_whole(self, reply: Json) -> None:
        self._blocks = dict(enumerate(reply["content"]))
        self._stopped(reply.get("stop_reason"))

    def messages(self) -> list[Json]:
        blocks = []
        for block in self._blocks.values():
            with suppress(ValueError):
                if written := block.pop("partial_json", ""):
                    block["input"] = None
                    block["input"] = msgspec.json.decode(written)
            # Neither blank text nor half a call would be accepted back.
            blank = block["type"] == "text" and not block["text"].strip()
            if not blank and block.get("input", {}) is not None:
                blocks.append(block)
        said = any("thinking" not in block["type"] for block in blocks)
        return [{"role": "assistant", "content": blocks}] if said else []

    def _stopped(self, reason: str | None) -> None:
        self.ended |= bool(reason)
        self.cut_off = reason in ("max_tokens", "model_context_window_exceeded")


class ResponsesStream(Stream):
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
        self.ended, self.cut_off = True, reply.get("status") == "incomplete"
        self.error = reply if reply.get("error") else None

    def messages(self) -> list[Json]:
        items = list(self._items)
        while items and items[-1].get("type") == "reasoning":  # refused without a follower
            items.pop()
        return items


STREAMS: dict[DialectName, Callable[[], Stream]] = {
    "chat": ChatStream,
    "messages": MessagesStream,
    "responses": ResponsesStream,
}


def _merge(into: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, str | list) and isinstance(into.get(key), type(value)):
            into[key] += value
        elif value is not None:
            into[key] = value
