"""Reads replies: a client's as it goes by, and a summariser's as a whole."""

import re
from contextlib import suppress
from typing import Literal

import msgspec

from fanfold.dialects.base import Dialect
from fanfold.dialects.refusals import Overflow, Refusal, unexplained
from fanfold.dialects.services import with_tier
from fanfold.dialects.streaming import FRAMINGS, JSON_ARRAY, SERVER_SENT, Framing, ReplyEvent
from fanfold.dialects.values import Json
from fanfold.events import Usage
from fanfold.items import Part

MOST_HELD = 64 * 1024 * 1024  # bytes; what is longer goes on unread

_STREAM_START = re.compile(rb"\s{0,9}(?:data|event|id|retry|):")
_ARRAY_START = re.compile(rb"\s{0,9}\[")

Stop = Literal["end", "length", "refusal"]

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "incomplete"), "length"),
    **dict.fromkeys(("model_context_window_exceeded", "pause_turn", "compaction"), "length"),
    **dict.fromkeys(("refusal", "content_filter"), "refusal"),
}


class Reply:
    """Watches a reply for its usage and for a refusal, and says which bytes may go to the client.

    Feed it the decoded body. Until it first lets bytes go, the request can be tried again.
    With `hold`, it keeps the opening events back, in case a refusal follows them. With
    `drop_usage`, it keeps the usage chunk from a client that did not ask for one. With `keep`, it
    can say afterwards how much was written.
    """

    def __init__(
        self,
        dialect: Dialect,
        status: int,
        content_type: str,
        hold: bool = False,
        drop_usage: bool = False,
        keep: bool = False,
    ) -> None:
        self.id: str | None = None
        self.status = status
        self.refusal: Refusal | None = None
        self.begun = False
        self.ended = False  # its body was read to the end
        self.provisional = False  # the usage so far is from before the output
        self.summed = False  # the usage adds up several passes over the prompt
        self._framing = FRAMINGS.get(content_type.partition(";")[0]) if status < 400 else None
        self._dialect = dialect
        self._hold = hold
        self._drop_usage = drop_usage
        self._reported: Json = {}
        self._first_pass = 0
        self._unread = bytearray()
        self._held = bytearray()
        self._kept = bytearray() if keep else None

    @property
    def streamed(self) -> bool:
        return self._framing is not None

    @property
    def usage(self) -> Usage | None:
        if not self._reported:
            return None
        usage = self._dialect.usage(self._reported)
        if 0 < self._first_pass < usage.input and not usage.context:
            return msgspec.structs.replace(usage, context=self._first_pass)
        return usage

    def text_size(self) -> int:
        """Returns how many bytes of text the kept events hold."""
        size = 0
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for text in self._dialect.assembler().feed(bytes(self._kept or b"")):
                size += len(text.encode())
        return size

    def feed(self, chunk: bytes) -> bytes:
        """Returns the bytes that may go to the client now: whole events, or nothing yet."""
        unread, searched = self._unread, len(self._unread)
        unread += chunk
        if len(unread) + len(self._held) > MOST_HELD:
            self._framing, self.begun, self._unread = (
                self._framing or SERVER_SENT,
                True,
                bytearray(),
            )
            return self.release() + unread
        if not self._framing and self.status < 400:
            if _STREAM_START.match(unread):
                self._framing = SERVER_SENT  # some servers name no content type
            elif self._dialect.streams_arrays and _ARRAY_START.match(unread):
                self._framing = JSON_ARRAY
        if not (self._framing and (end := self._framing.whole(unread, searched))):
            return b""
        events = chunk if end == len(chunk) == len(unread) else bytes(unread[:end])
        del unread[:end]
        return self._pass(self._framing, events)

    def end(self) -> bytes:
        """Returns what is left once the body has ended. After a refusal, that is all of it."""
        rest, self._unread, self.ended = bytes(self._unread), bytearray(), True
        if self._framing:
            rest = self._pass(self._framing, rest)
        elif self.status >= 400:
            self.refusal = self._dialect.read_refusal(self.status, rest) or unexplained(self.status)
        elif (event := self._read(rest)) and event.wrote_nothing:
            self.refusal = self.refusal or Overflow(of_bytes=True)
        return self.release() + rest

    def release(self) -> bytes:
        """Stops holding the opening events back."""
        held, self._held, self._hold = bytes(self._held), bytearray(), False
        return held

    def _pass(self, framing: Framing, events: bytes) -> bytes:
        if self._kept is not None and len(self._kept) < MOST_HELD:
            self._kept += events
        if not framing.readable or self._dialect.notable.search(events):
            events = b"".join(e for e in framing.split(events) if self._keeps(framing.json(e)))
        if self.begun:
            return events
        self._held += events
        if self._hold and all(self._only_opens(framing.json(e)) for e in framing.split(events)):
            return b""
        if isinstance(self.refusal, Overflow):
            return b""
        self.begun = True
        return self.release()

    def _keeps(self, data: bytes) -> bool:
        event = self._read(data) if self._dialect.notable.search(data) else None
        return not (self._drop_usage and event and event.only_usage)

    def _only_opens(self, data: bytes) -> bool:
        return not data or self._dialect.only_opens(data)

    def _read(self, data: bytes) -> ReplyEvent | None:
        try:
            event = self._dialect.read_event(data)
        except (ValueError, RecursionError):
            return None
        self.id = self.id or (event.id if isinstance(event.id, str) else None)
        if event.error:
            self.refusal = self._dialect.read_refusal(200, event.error)
        if event.usage:
            self._note_usage(event, event.usage)
        if event.window_full and (usage := self.usage):
            self.refusal = Overflow(usage.prompt + usage.output, usage.prompt)
        return event

    def _note_usage(self, event: ReplyEvent, usage: Json) -> None:
        self._reported |= {name: value for name, value in usage.items() if value is not None}
        self.provisional = event.provisional
        if event.provisional:
            self._first_pass = self._dialect.usage(usage).input
        if event.summed is not None:
            self.summed = event.summed


class Answer(msgspec.Struct, frozen=True):
    """What a model answered to a request of fanfold's own."""

    text: str
    calls: tuple[Part, ...] = ()
    stop: Stop = "end"
    usage: Usage | None = None


def read_answer(dialect: Dialect, body: bytes) -> Answer:
    """Reads an unstreamed reply. Raises `ValueError` if the body is not one."""
    try:
        reply = msgspec.json.decode(body)
        messages, reason, usage = dialect.open_reply(reply)
        parts = [part for m in messages for part in dialect.read({**m, "role": "assistant"})[1]]
        declined = any(m.get("refusal") for m in messages)
        return Answer(
            "\n".join(part.text for part in parts if part.kind == "text"),
            tuple(part for part in parts if part.kind == "call"),
            "refusal"
            if declined or any(part.name == "refusal" for part in parts)
            else _STOPS.get(reason, "end"),
            dialect.usage(with_tier(usage, reply.get("service_tier"))) if usage else None,
        )
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"not a {dialect.name} reply") from error
