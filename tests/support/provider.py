"""A strict provider on loopback that speaks each dialect and answers from a script."""

import gzip
import json
import re
import socket
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import wait

from support import gemini, render, rules, wire
from support.replies import Gate, Raw, Reply, Usage, error, overflow
from support.text import count

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUMMARY = "The user and the assistant have been working through the task. It is not finished yet."
RECORD = "\n\n[fanfold] The record goes on."

_ENCODINGS = {"gzip": gzip.decompress, "zstd": zstd.decompress}
_ROUTES = {
    "chat": re.compile(r"/chat/completions$"),
    "responses": re.compile(r"/responses(/input_tokens|/compact)?$"),
    "messages": re.compile(r"/messages(/count_tokens)?$|[rR]awPredict$|/invoke$"),
    "gemini": gemini.ROUTE,
}
_OUTPUT = re.compile(
    rb'_delta", "(text|thinking|partial)|\.delta"|"delta": \{"(cont|reas|tool)|"parts"'
)


@dataclass(repr=False, eq=False)
class Request:
    """One request as it arrived."""

    method: str
    path: str  # with its query
    headers: Message
    raw: bytes
    status: int | None = None  # of the answer, once that has begun
    abandoned: threading.Event = field(default_factory=threading.Event)  # the caller hung up

    def __repr__(self):
        return f"<{self.method} {self.path}, {len(self.raw)} bytes, answered {self.status}>"

    @property
    def route(self):
        return self.path.partition("?")[0]

    @property
    def dialect(self):
        found = [name for name, pattern in _ROUTES.items() if pattern.search(self.route)]
        return found[0] if found and self.method == "POST" else None

    @cached_property
    def json(self):
        decompress = _ENCODINGS.get(self.headers.get("content-encoding"), bytes)
        return json.loads(decompress(self.raw))

    @property
    def entries(self):
        """The messages or input items."""
        return wire.entries(self.dialect, self.json)

    @property
    def messages(self):
        """The entries after the leading instructions. A fold, if there is one, is the first."""
        return wire.after_instructions(self.entries)

    @property
    def fold(self):
        """All the text that stands for the folded history, or None."""
        return self.opening and self.opening + self.record

    @property
    def opening(self):
        """The text of the fold's user message, or None."""
        texts = (wire.text_of(entry) for entry in self.entries if entry.get("role") == "user")
        return next((text for text in texts if text.startswith("[fanfold")), None)

    @property
    def record(self):
        """The part of the fold that arrived at the end of a tool's result, or ""."""
        results = (wire.text_of(result) for result in wire.results(self.entries))
        return next((text[text.index(RECORD) :] for text in results if RECORD in text), "")

    @property
    def kept(self):
        """The messages other than the fold, and without the record that one of them carries."""
        others = [entry for entry in self.messages if wire.text_of(entry) != self.opening]
        return json.loads(json.dumps(others).replace(json.dumps(self.record)[1:-1], ""))

    @cached_property
    def text(self):
        """All that the model reads, tool schemas aside."""
        return wire.text_of([*map(self.json.get, wire.INSTRUCTIONS), self.entries])

    @cached_property
    def tokens(self):
        return wire.tokens(self.dialect, self.json)

    def extends(self, earlier):
        """Whether a cache that holds the earlier request would hit on all of it."""
        before = [wire.normal(entry) for entry in earlier.entries]
        return before == [wire.normal(entry) for entry in self.entries[: len(before)]]


class Provider:
    """Answers with what `script` queued, then with `default`.

    An answer is a string, a `Reply`, a `Raw`, or a function from the `Request` to one of those.
    Requests that are invalid or over `window` are refused and take nothing from the script.
    """

    def __init__(self, window=None):
        self.window = window
        self.scale = 1.0  # above 1, stands for a tokenizer that counts more
        self.strict = True
        self.rules = []  # further checks of a request's body, such as `rules.mistral`
        self.default = "Done."
        self.default_summary = SUMMARY
        self.routes = {}  # answers for other paths, such as "/props"; the rest get 404
        self.requests = []  # model calls, summaries aside
        self.summaries = []
        self.probes = []  # requests to other paths
        self.overflows = []
        self.invalid = []  # the reason for each refusal
        self.closing = threading.Event()
        self._script, self._summary_script = deque(), deque()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def last(self):
        return self.requests[-1]

    @property
    def folds(self):
        """The different folds that have arrived, in order."""
        return list(dict.fromkeys(filter(None, (request.fold for request in self.requests))))

    def script(self, *answers):
        self._script.extend(answers)

    def script_summary(self, *answers):
        self._summary_script.extend(answers)

    def answer(self, request):
        """The response to a request, which is recorded first."""
        if request.dialect is None:
            self.probes.append(request)
            missing = Raw(404, {"error": {"message": "not found"}})
            return self._resolve(self.routes.get(request.route, missing), request)
        summary = request.headers.get("x-fanfold-purpose") == "summary"
        (self.summaries if summary else self.requests).append(request)
        if refusal := self._refusal(request):
            return refusal
        if request.route.endswith(("/count_tokens", "/input_tokens")):
            return Raw(200, {"input_tokens": self._size(request)})
        if request.route.endswith(":countTokens"):
            return Raw(200, {"totalTokens": self._size(request)})
        if self.window and self._size(request) > self.window:
            self.overflows.append(request)
            return overflow(request.dialect, self._size(request), self.window)
        script = self._summary_script if summary else self._script
        default = self.default_summary if summary else self.default
        return self._resolve(script.popleft() if script else default, request)

    def _size(self, request):
        return round(request.tokens * self.scale)

    def _refusal(self, request):
        try:
            if self.strict:
                rules.check(request.dialect, request.json)
            for rule in self.rules:
                rule(request.json)
        except (wire.Invalid, ValueError, KeyError, TypeError, AttributeError) as reason:
            self.invalid.append(str(reason))
            return error(request.dialect, 400, str(reason))
        return None

    def _resolve(self, answer, request):
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Raw):
            return answer
        reply = Reply(answer) if isinstance(answer, str) else answer
        self.closing.wait(reply.delay)
        written = [reply.text, reply.thinking, [call.arguments for call in reply.calls]]
        usage = reply.usage or Usage(self._size(request), count(wire.text_of(written)))
        response = render.document(request.dialect, reply, request.json, usage)
        if not (request.json.get("stream") or ":streamGenerateContent" in request.route):
            return Raw(200, response, reply.headers, reply.gate)
        if request.dialect == "gemini" and reply.pause:
            response = gemini.in_halves(response)
        steps = render.events(request.dialect, response, request.json)
        if request.dialect == "gemini" and "alt=sse" not in request.path:
            return Raw(200, gemini.as_array(steps), {"content-type": "application/json"})
        if reply.pause:
            first = next(at for at, event in enumerate(steps) if _OUTPUT.search(event))
            steps.insert(first + 1, reply.pause)
        return Raw(200, tuple(steps), reply.headers, reply.gate)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.current = None
        try:
            super().handle()
        except ConnectionError:
            if self.current and not self.finished:
                self.current.abandoned.set()

    def respond(self):
        if self.server.provider.closing.is_set():
            raise ConnectionAbortedError
        self.finished = False
        self.current = Request(self.command, self.path, self.headers, self._body())
        self._send(self.server.provider.answer(self.current))
        self.finished = True

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            body = self.rfile.read(length := int(self.headers.get("content-length", 0)))
            if len(body) < length:
                raise ConnectionAbortedError
            return body
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, raw):
        if raw.gate:
            self._wait(raw.gate)
        self.current.status = raw.status
        if not raw.status:
            self.close_connection = True
            return
        streamed = isinstance(raw.body, tuple)
        if streamed:
            headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        else:
            body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
            headers = {"content-type": "application/json", "content-length": len(body)}
        self.send_response(raw.status)
        headers |= {name.lower(): value for name, value in raw.headers.items()}
        for name, values in headers.items():
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, str(value))
        self.end_headers()
        if streamed:
            self._stream(raw.body)
        elif self.command != "HEAD":
            self.wfile.write(body)

    def _stream(self, steps):
        for step in (*steps, b""):
            if step is None:
                self.close_connection = True
                return
            if isinstance(step, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(step), step))
            elif isinstance(step, Gate):
                self._wait(step)
            else:
                time.sleep(step)

    def _wait(self, gate):
        """Waits for a gate to open, unless the caller hangs up or the provider closes first."""
        gate.reached.set()
        while not gate.wait(0.01):
            readable = wait([self.connection], 0)
            gone = readable and not self.connection.recv(1, socket.MSG_PEEK)
            if gone or self.server.provider.closing.is_set():
                raise ConnectionAbortedError
