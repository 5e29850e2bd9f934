"""Watches a reply go by, for its usage and for a refusal, and says which bytes may go on."""

import re

import msgspec

from fanfold.dialects import MESSAGES
from fanfold.dialects.base import Dialect, Json, count, nested
from fanfold.dialects.refusals import Overflow, Refusal, read_refusal
from fanfold.events import Usage

_EVENT = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)
# Inside a JSON string a quote is escaped, so a model's own text can't match.
_NOTABLE = re.compile(rb'"(?:usage|error)": ?[{"]|"type": ?"error"')
_OPENING = re.compile(rb'"type": ?"(?:response\.(?:created|queued|in_progress)|keepalive)"')
_STREAM_STARTS = (b"data:", b"event:", b":")
_GAPS = (b"\n\n", b"\n\r\n")
_OUTPUT = (
    *("content", "tool_calls", "function_call", "refusal"),
    *("reasoning", "reasoning_content", "audio", "images"),
)


class _Payload(msgspec.Struct):
    id: str | None = None
    type: str | None = None
    usage: Json | None = None
    error: Json | str | None = None
    choices: list[msgspec.Raw] | None = None
    stop_reason: str | None = None
    delta: Json | str | None = None
    message: "_Payload | str | None" = None
    response: "_Payload | None" = None


_PAYLOAD = msgspec.json.Decoder(_Payload)


class Reply:
    """Feed it the decoded body. Until it first lets bytes go, the request can be tried again."""

    def __init__(
        self, dialect: Dialect, status: int, streamed: bool, hold: bool, drop_usage: bool
    ) -> None:
        self.id: str | None = None
        self.status = status
        self.refusal: Refusal | None = None
        self.streamed = streamed
        self.begun = False
        self.provisional = False  # the usage so far is from before the output
        self._dialect = dialect
        self._hold = hold  # keep the opening events back, in case a refusal follows them
        self._drop_usage = drop_usage  # fanfold asked for the usage chunk, and the client didn't
        self._reported: Json = {}
        self._first_pass = 0
        self._unread = bytearray()
        self._held = b""

    @property
    def usage(self) -> Usage | None:
        if not self._reported:
            return None
        usage = self._dialect.usage(self._reported)
        if 0 < self._first_pass < usage.input and not usage.context:
            return msgspec.structs.replace(usage, context=self._first_pass)
        return usage

    def feed(self, chunk: bytes) -> bytes:
        """The bytes that may go to the client now: whole events, or nothing yet."""
        unread, searched = self._unread, len(self._unread)
        unread += chunk
        if not self.streamed:  # some servers name no content type
            self.streamed = self.status < 400 and unread.startswith(_STREAM_STARTS)
        if not (end := self.streamed and _end_of_events(unread, max(0, searched - 2))):
            return b""
        events = chunk if end == len(chunk) == len(unread) else bytes(unread[:end])
        del unread[:end]
        return self._pass(events)

    def end(self) -> bytes:
        """What is left once the body has ended. After a refusal, that is all of it."""
        rest, self._unread = bytes(self._unread), bytearray()
        if self.streamed:
            rest = self._pass(rest)
        elif self.status >= 400:
            self.refusal = read_refusal(self.status, rest)
        elif (payload := self._read(rest)) and _wrote_nothing(payload):
            self.refusal = self.refusal or Overflow(of_bytes=True)
        return self.release() + rest

    def release(self) -> bytes:
        """Stop holding the opening events back."""
        held, self._held, self._hold = self._held, b"", False
        return held

    def _pass(self, events: bytes) -> bytes:
        if _NOTABLE.search(events):
            events = b"".join(event for event in _EVENT.split(events) if self._keeps(event))
        if self.begun:
            return events
        self._held += events
        if self._hold and all(map(_only_opens, _EVENT.split(events))):
            return b""
        if isinstance(self.refusal, Overflow):
            return b""
        self.begun = True
        return self.release()

    def _keeps(self, event: bytes) -> bool:
        payload = self._read(b"\n".join(_DATA.findall(event))) if _NOTABLE.search(event) else None
        return not (self._drop_usage and payload and payload.usage and not payload.choices)

    def _read(self, data: bytes) -> _Payload | None:
        try:
            outer = _PAYLOAD.decode(data)
        except (ValueError, RecursionError):
            return None
        inner = outer.response or outer.message
        payload = inner if isinstance(inner, _Payload) else outer
        self.id = self.id or payload.id
        if payload.error or outer.type == "error":
            self.refusal = read_refusal(200, msgspec.json.encode(payload.error or outer.message))
        if payload.usage:
            self._reported |= {k: v for k, v in payload.usage.items() if v is not None}
            self.provisional = outer.type == "message_start"
            if self._dialect is MESSAGES and self.provisional:
                self._first_pass = MESSAGES.usage(payload.usage).input
        stop = payload.stop_reason or nested(payload.delta, "stop_reason")
        if stop == "model_context_window_exceeded" and (usage := self.usage):
            self.refusal = Overflow(usage.prompt + usage.output, usage.prompt)
        return outer


def _only_opens(event: bytes) -> bool:
    return bool(_OPENING.search(event)) or not _DATA.search(event)


def _wrote_nothing(payload: _Payload) -> bool:
    """Some Chat servers answer an overlong prompt with a 200 that holds no output at all."""
    usage = payload.usage
    prompt = count(usage, "prompt_tokens")
    if not usage or payload.choices is None:
        return False
    if count(usage, "completion_tokens") or count(usage, "total_tokens") > prompt:
        return False  # hidden reasoning may show in the total only
    try:
        choice = msgspec.json.decode(payload.choices[0]) if payload.choices else {}
    except (ValueError, RecursionError):
        return False
    if any(nested(choice, "message", field) for field in _OUTPUT):
        return False
    finish = nested(choice, "finish_reason")
    return finish == "length" or (not prompt and finish != "content_filter")


def _end_of_events(data: bytearray, start: int) -> int:
    if data.endswith(_GAPS):
        return len(data)
    return max((at + len(gap) for gap in _GAPS if (at := data.rfind(gap, start)) >= 0), default=0)
