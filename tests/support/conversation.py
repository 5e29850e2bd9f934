"""A client that writes one history in any dialect and carries on with the replies it gets."""

import base64
import copy
import json

import httpx2

from support import gemini, render, wire
from support.replies import Call, Reply, Usage
from support.text import prose

KEY = "sk-test-not-a-real-key"
SYSTEM = "You are a careful assistant."
TOOLS = {"read": ["path"], "write": ["path", "content"], "bash": ["command"]}

http = httpx2.Client(
    trust_env=False, verify=False, timeout=60, limits=httpx2.Limits(max_keepalive_connections=0)
)


class Conversation:
    """`history` is the list of raw messages, without the system prompt. Writers return `self`.

    `fields` go into every body, as in `stream=True`. With `cache=True` a Messages conversation
    marks its system prompt and its newest block, as agents do.
    """

    def __init__(self, dialect, url="", *, system=SYSTEM, tools=TOOLS, cache=False, **fields):
        self.dialect, self.url, self.system, self.tools = dialect, url, system, tools
        self.cache = cache
        self.fields = {"model": wire.MODELS[dialect], **fields}
        self.headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        if dialect == "messages":
            self.fields.setdefault("max_tokens", 500)
            self.headers["anthropic-version"] = "2023-06-01"
        if dialect == "gemini":
            self.headers["x-goog-api-key"] = self.headers.pop("authorization").split()[1]
        self.history = []

    def add(self, *entries):
        self.history.extend(entries)
        return self

    def user(self, text, image=None):
        content = text if image is None else [self._text(text), self._image(image)]
        if self.dialect == "gemini":
            parts = [self._text(text)] if image is None else content
            return self.add({"role": "user", "parts": parts})
        return self.add({"role": "user", "content": content})

    def assistant(self, text="", calls=(), thinking=None):
        """A turn as if the provider had written it in reply to the history so far."""
        request = self.body() if thinking is not None else {}
        response = render.document(self.dialect, Reply(text, calls, thinking), request, Usage(0))
        return self.add(*render.history_of(self.dialect, response))

    def results(self, *outputs):
        """Answers the open calls, in order."""
        pairs = list(zip(self.open_calls(), outputs, strict=True))
        if self.dialect == "gemini":
            responses = ({"name": name, "response": {"output": o}} for name, o in pairs)
            return self.add({"role": "user", "parts": [{"functionResponse": r} for r in responses]})
        if self.dialect == "chat":
            return self.add(*({"role": "tool", "tool_call_id": n, "content": o} for n, o in pairs))
        if self.dialect == "responses":
            kind = "function_call_output"
            return self.add(*({"type": kind, "call_id": n, "output": o} for n, o in pairs))
        content = [{"type": "tool_result", "tool_use_id": n, "content": o} for n, o in pairs]
        return self.add({"role": "user", "content": content})

    def tool(self, name, arguments, output, thinking=None):
        """One call and its result."""
        return self.assistant(calls=[Call(name, arguments)], thinking=thinking).results(output)

    def work(self, steps, tokens=300):
        """Reads of different files, each `tokens` long."""
        for _ in range(steps):
            at = len(self.history)
            self.tool("read", {"path": f"src/file_{at}.txt"}, prose(tokens, at))
        return self

    def talk(self, turns, tokens=300):
        """Short questions, each with an answer `tokens` long."""
        for _ in range(turns):
            at = len(self.history)
            self.user(f"Tell me about topic {at}.").assistant(prose(tokens, at))
        return self

    def open_calls(self):
        """The ids of the calls that the last assistant turn made and nothing has answered."""
        if self.dialect == "gemini":  # which goes by their names
            return [call["name"] for call in gemini.found(self.history[-1], "functionCall")]
        if self.dialect == "chat":
            return [call["id"] for call in self.history[-1].get("tool_calls", [])]
        if self.dialect == "messages":
            content = wire.blocks(self.history[-1]["content"])
            return [block["id"] for block in content if block["type"] == "tool_use"]
        found = []
        for item in reversed(self.history):
            if item.get("type") != "function_call":
                break
            found.insert(0, item["call_id"])
        return found

    def fork(self, length=None):
        """A separate conversation that starts with the first `length` entries of this one."""
        other = copy.deepcopy(self)
        other.history = other.history[:length]
        return other

    def body(self, **fields):
        body, history = dict(self.fields), list(self.history)
        if self.tools:
            body["tools"] = [self._tool(name, keys) for name, keys in self.tools.items()]
        if self.dialect == "gemini":
            body = {key: value for key, value in body.items() if key not in ("model", "stream")}
            body |= {"systemInstruction": {"parts": [{"text": self.system}]}} if self.system else {}
        elif self.system and self.dialect == "chat":
            history.insert(0, {"role": "system", "content": self.system})
        elif self.system:
            body["system" if self.dialect == "messages" else "instructions"] = self.system
        if self.cache and self.dialect == "messages":
            body["system"] = _marked(self.system)
            history[-1] = {**history[-1], "content": _marked(history[-1]["content"])}
        return {**body, wire.history_key(self.dialect): history, **fields}

    def post(self, suffix="", **fields):
        """Sends the history and returns the HTTP response, whatever it is."""
        content = json.dumps(self.body(**fields)).encode()
        url = self.url + self._path() + suffix
        return http.post(url, content=content, headers=self.headers)

    def stream(self):
        """Sends the history for a stream that the test reads itself, in a `with` block."""
        url = self.url + wire.PATHS[self.dialect]
        return http.stream("POST", url, json=self.body(stream=True), headers=self.headers)

    def send(self, **fields):
        """Sends the history, requires a 200, adds the reply and returns its text."""
        response = self.post(**fields)
        assert response.status_code == 200, f"{response.status_code} {response.text}"
        streamed = response.headers["content-type"].startswith("text/event-stream")
        reply = render.assemble(self.dialect, response.text) if streamed else response.json()
        added = render.history_of(self.dialect, reply)
        self.add(*added)
        parts = (part for entry in added for part in _parts(entry))
        return "".join(part.get("text", "") for part in parts)

    def ask(self, text, **fields):
        return self.user(text).send(**fields)

    def loop(self, provider, steps, tokens=300, thinking=None):
        """A live tool loop: at each step the provider calls `read` and gets a result."""
        for _ in range(steps):
            at = len(self.history)
            call = Call("read", {"path": f"src/file_{at}.txt"})
            provider.script(Reply(calls=[call], thinking=thinking and f"{thinking} {at}"))
            self.send()
            self.results(prose(tokens, at))
        return self

    def _path(self):
        if self.dialect == "gemini":
            return gemini.path(self.fields["model"], self.fields.get("stream"))
        return wire.PATHS[self.dialect]

    def _text(self, text):
        if self.dialect == "gemini":
            return {"text": text}
        return {"type": "input_text" if self.dialect == "responses" else "text", "text": text}

    def _image(self, image):
        data = base64.b64encode(image).decode()
        url = f"data:image/png;base64,{data}"
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return {
            "chat": {"type": "image_url", "image_url": {"url": url}},
            "responses": {"type": "input_image", "image_url": url},
            "messages": {"type": "image", "source": source},
            "gemini": {"inlineData": {"mimeType": "image/png", "data": data}},
        }[self.dialect]

    def _tool(self, name, keys):
        schema = {"type": "object", "properties": {key: {"type": "string"} for key in keys}}
        return {
            "chat": {"type": "function", "function": {"name": name, "parameters": schema}},
            "responses": {"type": "function", "name": name, "parameters": schema},
            "messages": {"name": name, "input_schema": schema},
            "gemini": {"functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]},
        }[self.dialect]


def _parts(entry):
    return entry.get("parts") or wire.blocks(entry.get("content"))


def _marked(content):
    *rest, last = wire.blocks(content)
    return [*rest, {**last, "cache_control": {"type": "ephemeral"}}]
