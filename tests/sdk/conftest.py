"""The real SDKs, sync and async, behind one small interface."""

import asyncio
import inspect
import logging
import threading

import anthropic
import openai
import pytest

import fanfold
from support import Call, Conversation, Reply, prose

KEY = "sk-test-not-a-real-key"


class Caller:
    """Sends a `Conversation` with an SDK's client, and adds the reply's own objects to it."""

    def __init__(self, client, dialect, run, stream):
        self.client, self.dialect, self.run, self.stream = client, dialect, run, stream
        self.conversation = Conversation(dialect)
        self.events = []

    def create(self, **fields):
        resource = {
            "chat": lambda: self.client.chat.completions,
            "responses": lambda: self.client.responses,
            "messages": lambda: self.client.messages,
        }[self.dialect]()
        return self.run(resource.create(**self.conversation.body(**fields)))

    def send(self, **fields):
        """The reply as JSON: the whole of it, or the events of its stream."""
        if not self.stream:
            return self.create(**fields).to_json()
        self.events = list(self.each(self.create(stream=True, **fields)))
        return "".join(event.to_json() for event in self.events)

    def each(self, stream):
        if not hasattr(stream, "__anext__"):
            yield from stream
        else:
            while (event := self.run(anext(stream, None))) is not None:
                yield event

    def loop(self, provider, steps, **fields):
        for _ in range(steps):
            at = len(self.conversation.history)
            call = Call("read", {"path": f"src/file_{at}.txt"})
            provider.script(Reply(calls=[call]))
            assert "read" in self.send(**fields)
            self.conversation.assistant(calls=[call]).results(prose(300, at))


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def run():
    """Waits for a value if it is awaitable, on a loop that keeps running as a server's does."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def awaited(value):
        return await value

    def wait(value):
        if not inspect.isawaitable(value):
            return value
        return asyncio.run_coroutine_threadsafe(awaited(value), loop).result(60)

    wait.loop = loop
    yield wait
    wait(loop.shutdown_asyncgens())
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def connect(provider, mode, run, request):
    """`connect(dialect, stream, **settings)` is a `Caller` whose SDK has fanfold's client."""

    def start(dialect, stream=False, *, make=None, options=None, **settings):
        door = fanfold.http_client if mode == "sync" else fanfold.async_http_client
        http = door(**settings)
        name = make or ("Anthropic" if dialect == "messages" else "OpenAI")
        sdk = anthropic if "Anthropic" in name else openai
        url = provider.url + ("" if dialect == "messages" else "/v1")
        client = getattr(sdk, "Async" * (mode == "async") + name)(
            http_client=http, max_retries=0, **(options or {"api_key": KEY, "base_url": url})
        )
        request.addfinalizer(lambda: run(client.close()))
        request.addfinalizer(http.context.close)
        caller = Caller(client, dialect, run, stream)
        caller.context = http.context
        return caller

    return start


@pytest.fixture
def caller(run):
    """`caller(client, dialect, stream)` for a client that the test has made."""
    return lambda client, dialect, stream=False: Caller(client, dialect, run, stream)


@pytest.fixture(autouse=True)
def no_crash(caplog):
    """An exchange hides its own faults from the caller, so they are looked for in the log."""
    yield
    crashes = [record for record in caplog.get_records("call") if record.exc_info]
    ours = [record for record in crashes if record.name.startswith("fanfold")]
    assert not ours, logging.Formatter().format(ours[0])
