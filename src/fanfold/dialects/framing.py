"""How a streamed reply is divided into events, and where the JSON is in each."""

import binascii
import re
import struct
from abc import ABC, abstractmethod

import msgspec


class Framing(ABC):
    readable = True  # its JSON can be searched without being unpacked

    @abstractmethod
    def whole(self, data: bytearray, searched: int) -> int:
        """The length of the whole events at the start. None ends in the first `searched` bytes."""

    @abstractmethod
    def split(self, events: bytes) -> list[bytes]: ...

    @abstractmethod
    def json(self, event: bytes) -> bytes:
        """Empty if the event holds none."""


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
        ends = self._ends(events)
        return [events[start:end] for start, end in zip(ends, [*ends[1:], None], strict=True)]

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


SERVER_SENT = _ServerSent()
FRAMINGS: dict[str, Framing] = {
    "text/event-stream": SERVER_SENT,
    "application/x-ndjson": _Lines(),
    "application/vnd.amazon.eventstream": _Amazon(),
}
