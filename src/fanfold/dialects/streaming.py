"""Splits a streamed reply into events, and defines what a dialect makes of them."""

import binascii
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import msgspec

from fanfold.dialects.services import with_tier
from fanfold.dialects.values import Json

# The output of a tool that the provider ran itself, after which the model read the prompt again.
SERVER_TOOL = re.compile(
    r"\w{1,40}_tool_result|\w{1,40}_output|mcp_call"
    r"|(?:web_search|file_search|code_interpreter|image_generation)_call"
)


class Framing(ABC):
    """One way to divide a stream into events."""

    readable = True  # its JSON can be searched without being unpacked

    @abstractmethod
    def whole(self, data: bytearray, searched: int) -> int:
        """Returns the length of the whole events. None ends in the first `searched` bytes."""

    @abstractmethod
    def split(self, events: bytes) -> list[bytes]: ...

    @abstractmethod
    def json(self, event: bytes) -> bytes:
        """Returns the JSON in an event, or nothing."""


class _ServerSent(Framing):
    _GAPS = (b"\n\n", b"\n\r\n")
    _AFTER_GAP = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
    _DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)

    def whole(self, data: bytearray, searched: int) -> int:
        if data.endswith(self._GAPS):
            return len(data)
        places = ((data.rfind(gap, max(0, searched - 2)), gap) for gap in self._GAPS)
        return max((at + len(gap) for at, gap in places if at >= 0), default=0)

    def split(self, events: bytes) -> list[bytes]:
        return self._AFTER_GAP.split(events)

    def json(self, event: bytes) -> bytes:
        # Some servers announce a stream, and then send an error as it is.
        return event if event.startswith(b"{") else b"\n".join(self._DATA.findall(event))


class _Lines(Framing):
    def whole(self, data: bytearray, searched: int) -> int:
        return data.rfind(b"\n", searched) + 1

    def split(self, events: bytes) -> list[bytes]:
        return events.splitlines(keepends=True)

    def json(self, event: bytes) -> bytes:
        return event.strip()


class _Amazon(Framing):
    """Bedrock's frames: their length and their headers', a checksum, headers, JSON, a checksum."""

    readable = False
    _LENGTHS = struct.Struct(">II")
    _PRELUDE, _CHECKSUM = 12, 4

    def whole(self, data: bytearray, searched: int) -> int:
        return self._ends(data)[-1]

    def split(self, events: bytes) -> list[bytes]:
        return _split_at(events, self._ends(events))

    def json(self, event: bytes) -> bytes:
        try:
            start = self._PRELUDE + self._LENGTHS.unpack_from(event)[1]
            content = msgspec.json.decode(event[start : -self._CHECKSUM], type=dict[str, str])
            if "bytes" in content:
                return binascii.a2b_base64(content["bytes"])
            return msgspec.json.encode({"error": content})
        except (struct.error, ValueError, RecursionError):
            return b""

    def _ends(self, data: bytes | bytearray) -> list[int]:
        ends = [0]
        while len(data) - ends[-1] >= self._PRELUDE:
            length = self._LENGTHS.unpack_from(data, ends[-1])[0]
            end = ends[-1] + length if length >= self._PRELUDE else len(data)  # no frame at all
            if end > len(data):
                break
            ends.append(end)
        return ends


class _JsonArray(Framing):
    """One JSON array of objects. An event is an object with the punctuation before it."""

    _TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}]')

    def whole(self, data: bytearray, searched: int) -> int:
        return self._ends(data)[-1] if data.find(b"}", searched) >= 0 else 0

    def split(self, events: bytes) -> list[bytes]:
        return _split_at(events, self._ends(events))

    def json(self, event: bytes) -> bytes:
        return event[event.find(b"{") :] if b"{" in event else b""

    def _ends(self, data: bytes | bytearray) -> list[int]:
        ends, depth = [0], 0
        for token in self._TOKEN.finditer(data):
            depth += (token[0] == b"{") - (token[0] == b"}")
            if not depth and token[0] == b"}":
                ends.append(token.end())
        return ends


def _split_at(events: bytes, ends: list[int]) -> list[bytes]:
    return [events[start:end] for start, end in zip(ends, [*ends[1:], None], strict=True)]


JSON_ARRAY = _JsonArray()
SERVER_SENT = _ServerSent()
FRAMINGS: dict[str, Framing] = {
    "text/event-stream": SERVER_SENT,
    "application/x-ndjson": _Lines(),
    "application/vnd.amazon.eventstream": _Amazon(),
}


class ReplyEvent(msgspec.Struct):
    """What one event of a stream, or a whole reply, tells the engine."""

    id: Any = None  # the reply's
    usage: Json | None = None  # for `Dialect.usage`; later counts replace earlier ones
    error: bytes = b""  # for `Dialect.read_refusal`
    provisional: bool = False  # the usage is from before the output
    summed: bool | None = None  # the usage adds up several passes over the prompt, if known
    window_full: bool = False  # the reply stopped at the end of the context window
    only_usage: bool = False  # the event has nothing else for the client
    wrote_nothing: bool = False  # as a whole reply, it is how some servers report an overflow


class TypedBlock(msgspec.Struct):
    type: Any = None


class EventFields(msgspec.Struct):
    """The fields that most APIs' events share. Decoding into a subclass skips all the rest."""

    id: Any = None
    type: Any = None
    usage: Json | None = None
    service_tier: Any = None
    error: Any = None

    def event(self, data: bytes, output: list[TypedBlock] | str | None = None) -> ReplyEvent:
        event = ReplyEvent(self.id, self.usage and with_tier(self.usage, self.service_tier))
        if self.error or self.type == "error":
            # The rest of a failed response repeats the request.
            event.error = msgspec.json.encode(self.error) if self.error else data
        if isinstance(output, list):
            event.summed = any(SERVER_TOOL.fullmatch(str(block.type)) for block in output)
        return event


class Assembler(ABC):
    """Puts a streamed reply together again, as the provider's own messages with their thinking."""

    def __init__(self) -> None:
        self.ended = False  # the provider said that it was done
        self.cut_off = False  # at its limit on output
        self.refused = False  # the model declined, or a filter stopped it
        self.error: Any = None

    def feed(self, events: bytes) -> Iterator[str]:
        """Takes whole server-sent events, and yields the text in them."""
        for data in (SERVER_SENT.json(event).strip() for event in SERVER_SENT.split(events)):
            if data == b"[DONE]":
                self.ended = True
            elif data and not self._failed(event := msgspec.json.decode(data)):
                yield from filter(None, [self.take(event)])

    def feed_whole(self, reply: Json) -> None:
        """Takes the reply of a server that ignores `stream`."""
        if not self._failed(reply):
            self.take_whole(reply)
            self.ended = True

    @abstractmethod
    def take(self, event: Json) -> str:
        """Adds one event, and returns its text."""

    @abstractmethod
    def take_whole(self, reply: Json) -> None:
        """Adds an unstreamed reply."""

    @abstractmethod
    def messages(self) -> list[Json]:
        """Returns the reply so far, as messages that the provider would accept back."""

    def _failed(self, event: Json) -> bool:
        if failed := bool(event.get("error") or event.get("type") == "error"):
            self.error = event
        return failed


def merge_delta(into: Json, delta: Json) -> None:
    """Appends a delta's strings and lists, and sets its other values."""
    for key, value in delta.items():
        if isinstance(value, str | list) and isinstance(into.get(key), type(value)):
            into[key] += value
        elif value is not None:
            into[key] = value
