"""Watches a reply go by, for its usage and for a refusal, and says which bytes may go on."""

import re
from typing import Any

import msgspec

from fanfold.dialects.base import Dialect
from fanfold.dialects.framing import FRAMINGS, SERVER_SENT, Framing
from fanfold.dialects.refusals import Overflow, Refusal, read_refusal, unexplained
from fanfold.dialects.services import with_tier
from fanfold.dialects.values import Json, count, nested
from fanfold.events import Usage

MOST_HELD = 64 * 1024 * 1024  # bytes; what is longer goes on unread

# Inside a JSON string a quote is escaped, so a model's own text can't match.
_NOTABLE = re.compile(rb'"(?:(?:usage|error)": ?[{"]|type": ?"error"|done": ?true)')
_OPENING = re.compile(rb'"type": ?"(?:response\.(?:created|queued|in_progress)|keepalive)"')
_STREAM_START = re.compile(rb"\s{0,9}(?:data|event|id|retry|):")
_OUTPUT = (
    *("content", "tool_calls", "function_call", "refusal"),
    *("reasoning", "reasoning_content", "audio", "images"),
)
# The output of a tool that the provider ran itself, after which the model read the prompt again.
SERVER_TOOL = re.compile(
    r"\w{1,40}_tool_result|\w{1,40}_output|mcp_call"
    r"|(?:web_search|file_search|code_interpreter|image_generation)_call"
)


class _Block(msgspec.Struct):
    type: Any = None


class _Payload(msgspec.Struct):
    id: Any = None
    type: Any = None
    usage: Json | None = None
    service_tier: Any = None
    error: Any = None
    done: Any = None  # Ollama's last object is its usage too
    choices: list[msgspec.Raw] | None = None
    content: list[_Block] | str | None = None
    output: list[_Block] | str | None = None
    stop_reason: Any = None
    delta: Any = None
    message: "_Payload | str | None" = None
    response: "_Payload | None" = None


_PAYLOAD = msgspec.json.Decoder(_Payload)


class Reply:
    """Feed it the decoded body. Until it first lets bytes go, the request can be tried again.

    With `hold`, it keeps the opening events back, in case a refusal follows them. With
    `drop_usage`, it keeps the usage chunk from a client that did not ask for one.
    """

    def __init__(
        self,
        dialect: Dialect,
        status: int,
        content_type: str,
        hold: bool = False,
        drop_usage: bool = False,
    ) -> None:
        self.id: str | None = None
        self.status = status
        self.refusal: Refusal | None = None
        self.begun = False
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

    def feed(self, chunk: bytes) -> bytes:
        """The bytes that may go to the client now: whole events, or nothing yet."""
        unread, searched = self._unread, len(self._unread)
        unread += chunk
        if len(unread) + len(self._held) > MOST_HELD:
            self._framing, self.begun, self._unread = (
                self._framing or SERVER_SENT,
                True,
                bytearray(),
            )
            return self.release() + unread
        if not self._framing and self.status < 400 and _STREAM_START.match(unread):
            self._framing = SERVER_SENT  # some servers name no content type
        if not (self._framing and (end := self._framing.whole(unread, searched))):
            return b""
        events = chunk if end == len(chunk) == len(unread) else bytes(unread[:end])
        del unread[:end]
        return self._pass(self._framing, events)

    def end(self) -> bytes:
        """What is left once the body has ended. After a refusal, that is all of it."""
        rest, self._unread = bytes(self._unread), bytearray()
        if self._framing:
            rest = self._pass(self._framing, rest)
        elif self.status >= 400:
            self.refusal = read_refusal(self.status, rest) or unexplained(self.status)
        elif (payload := self._read(rest)) and _wrote_nothing(payload):
            self.refusal = self.refusal or Overflow(of_bytes=True)
        return self.release() + rest

    def release(self) -> bytes:
        """Stop holding the opening events back."""
        held, self._held, self._hold = bytes(self._held), bytearray(), False
        return held

    def _pass(self, framing: Framing, events: bytes) -> bytes:
        if not framing.readable or _NOTABLE.search(events):
            events = b"".join(e for e in framing.split(events) if self._keeps(framing.json(e)))
        if self.begun:
            return events
        self._held += events
        if self._hold and all(_only_opens(framing.json(e)) for e in framing.split(events)):
            return b""
        if isinstance(self.refusal, Overflow):
            return b""
        self.begun = True
        return self.release()

    def _keeps(self, data: bytes) -> bool:
        payload = self._read(data) if _NOTABLE.search(data) else None
        if not (self._drop_usage and payload and payload.usage):
            return True
        return bool(payload.choices or payload.error)

    def _read(self, data: bytes) -> _Payload | None:
        try:
            outer = _PAYLOAD.decode(data)
            if outer.done:
                self._reported = msgspec.json.decode(data)
        except (ValueError, RecursionError):
            return None
        inner = outer.response or outer.message
        payload = inner if isinstance(inner, _Payload) else outer
        self.id = self.id or (payload.id if isinstance(payload.id, str) else None)
        if payload.error or outer.type == "error":
            # The rest of a failed response repeats the request.
            said = msgspec.json.encode(payload.error) if payload.error else data
            self.refusal = read_refusal(200, said)
        if payload.usage:
            self._note_usage(payload, payload.usage, outer.type == "message_start")
        stop = payload.stop_reason or nested(payload.delta, "stop_reason")
        if stop == "model_context_window_exceeded" and (usage := self.usage):
            self.refusal = Overflow(usage.prompt + usage.output, usage.prompt)
        return outer

    def _note_usage(self, payload: _Payload, usage: Json, provisional: bool) -> None:
        usage = with_tier(usage, payload.service_tier)
        self._reported |= {name: value for name, value in usage.items() if value is not None}
        self.provisional = provisional
        if provisional:
            self._first_pass = self._dialect.usage(usage).input
        if isinstance(blocks := payload.output or payload.content, list):
            self.summed = any(SERVER_TOOL.fullmatch(str(block.type)) for block in blocks)


def _only_opens(data: bytes) -> bool:
    return not data or bool(_OPENING.search(data))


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
