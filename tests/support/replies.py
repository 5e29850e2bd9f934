"""What a script can answer with: a model's `Reply`, or `Raw` HTTP."""

import json
import threading
from dataclasses import dataclass, field


class Gate(threading.Event):
    """Holds a reply until the test calls `set()`. `reached` is set once a reply waits at it."""

    def __init__(self):
        super().__init__()
        self.reached = threading.Event()


@dataclass
class Call:
    """A tool call. Text in place of a dict of arguments makes a custom call on Responses."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str = ""
    extra: dict = field(default_factory=dict)  # more fields for the call, such as `namespace`


@dataclass
class Usage:
    prompt: int  # the whole prompt, cache reads and writes included
    output: int = 0
    cached: int = 0
    written: int = 0
    reasoning: int = 0  # counted in the total alone, as on xAI


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str | None = None
    stop: str = "end"  # or "length" or "refusal"
    usage: Usage | None = None  # counted, unless given
    delay: float = 0
    gate: Gate | None = None  # waited at before anything is sent
    pause: Gate | None = None  # waited at in a stream, after the first piece of output
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A response as it goes on the wire. A status of 0 drops the connection instead.

    The body is bytes, a JSON value, or a tuple of steps to stream: bytes to send, a `Gate` or a
    number of seconds to wait for, or None to drop the connection.
    """

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    gate: Gate | None = None


def error(dialect, status, message, kind="invalid_request_error", headers=None, **fields):
    """An error in the dialect's own form."""
    detail = {"type": kind, "message": message, **fields}
    if dialect == "gemini":
        detail = {"code": status, "message": message, "status": "INVALID_ARGUMENT"}
        return Raw(status, {"error": detail}, headers or {})
    if dialect == "messages":
        return Raw(status, {"type": "error", "error": detail}, headers or {})
    return Raw(status, {"error": {"param": None, "code": None, **detail}}, headers or {})


def overflow(dialect, tokens, window):
    """How the dialect's own vendor refuses an overlong prompt. Responses gives no numbers."""
    if dialect == "messages":
        return error(dialect, 400, f"prompt is too long: {tokens} tokens > {window} maximum")
    message = {
        "chat": f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {tokens} tokens.",
        "responses": "Your input exceeds the context window of this model.",
        "gemini": f"The input token count ({tokens}) exceeds the maximum number of tokens "
        f"allowed ({window}).",
    }[dialect]
    return error(dialect, 400, message, code="context_length_exceeded")


def sse(data, named=True):
    """One server-sent event."""
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()
