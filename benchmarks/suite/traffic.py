"""Conversations that grow, and a client that sends them."""

import itertools
import random
import re
import time
from typing import NamedTuple

import aiohttp
import msgspec

from suite import inputs

PATHS = {
    "chat": "/v1/chat/completions",
    "messages": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": f"/v1beta/models/{inputs.MODELS['gemini']}:generateContent",
}
_seeds = itertools.count()


class Conversation:
    """A coding agent's, or with `chatty` short messages only. No two begin alike."""

    def __init__(self, dialect, size=0, chatty=False):
        seed = next(_seeds)
        self.dialect, self.messages, self.size = dialect, [], 0
        self._turns = _chat(seed) if chatty else inputs.turns(dialect, seed)
        self.add([inputs.opening(seed)])
        self.grow(size)

    def grow(self, size=1):
        """By whole turns, and at least this many bytes."""
        goal = self.size + size
        while self.size < goal:
            self.add(next(self._turns))
        return self

    def body(self, **fields):
        return msgspec.json.encode(inputs.request(self.dialect, self.messages) | fields)

    def add(self, messages):
        encoded = [msgspec.json.encode(inputs.spelled(self.dialect, each)) for each in messages]
        self.messages += map(msgspec.Raw, encoded)
        self.size += sum(map(len, encoded))


class Answer(NamedTuple):
    seconds: float
    reply: bytes

    @property
    def prompt(self):
        """The size of what reached the provider."""
        return int(
            re.search(rb'"(?:prompt_tokens|input_tokens|promptTokenCount)": (\d+)', self.reply)[1]
        )


class Client:
    async def __aenter__(self):
        self._session = aiohttp.ClientSession(
            headers={"content-type": "application/json", "authorization": "Bearer sk-fake"},
            connector=aiohttp.TCPConnector(limit=0),
            raise_for_status=True,
        )
        return self

    async def __aexit__(self, *_):
        await self._session.close()

    def open(self, server, dialect, body, stream=""):
        url = server.url + PATHS[dialect]
        if stream:
            url = url.replace(":generateContent", ":streamGenerateContent?alt=sse")
        return self._session.post(url, data=body, headers={"x-stream": stream} if stream else {})

    async def recall(self, server, **arguments):
        """A call of the recall tool, over MCP."""
        call = {"method": "tools/call", "params": {"name": "recall", "arguments": arguments}}
        began = time.perf_counter()
        async with self._session.post(
            f"{server.url}/fanfold/mcp",
            json={"jsonrpc": "2.0", "id": 1, **call},
            headers={"accept": "application/json, text/event-stream"},
        ) as response:
            reply = await response.read()
        return Answer(time.perf_counter() - began, reply)

    async def send(self, server, dialect, body, stream=""):
        began = time.perf_counter()
        async with self.open(server, dialect, body, stream) as response:
            reply = await response.read()
        return Answer(time.perf_counter() - began, reply)


def _chat(seed):
    chance = random.Random(seed)
    while True:
        reply = {"role": "assistant", "content": inputs.prose(chance, 6)}
        yield [reply, {"role": "user", "content": inputs.prose(chance, 2)}]
