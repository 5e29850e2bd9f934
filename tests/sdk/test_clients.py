import asyncio
import gzip
import json
import threading
from operator import attrgetter

import anthropic
import httpx2
import openai
import pytest

import fanfold
from support import Conversation, Gate, Provider, Raw, Reply, Usage, error, wait_for
from support.replies import sse
from support.text import png

API_ERROR = (openai.APIStatusError, anthropic.APIStatusError)
SIGNATURE = "AWS4-HMAC-SHA256 Credential=TEST/x, SignedHeaders=host{}, Signature=0"


def long(dialect="chat"):
    return Conversation(dialect).user("Never touch the vault.").work(30)


def test_a_tool_loop_outlives_its_window(connect, provider, dialect, stream):
    provider.window = 4000
    agent = connect(dialect, stream, context_limit=4000)
    agent.conversation.user("Never touch the vault.")
    agent.loop(provider, 20)

    assert len(provider.folds) >= 2
    assert not provider.overflows
    assert "Never touch the vault." in provider.last.fold
    usage = agent.context.usage("last")
    assert usage.total.calls - usage.summaries.calls == 20
    assert usage.total.input - usage.summaries.input == sum(r.tokens for r in provider.requests)


def test_a_header_says_what_of_the_users_was_left_out(connect, dialect, stream, mode):
    agent = connect(dialect, stream, budget=4000)
    agent.conversation.user("Look.", png(40, 30)).work(30)
    name = {"chat": "chat.completions", "responses": "responses", "messages": "messages"}[dialect]
    create = attrgetter(name)(agent.client).with_raw_response.create
    response = agent.run(create(**agent.conversation.body(stream=stream)))
    assert response.headers["x-fanfold-left-out"] == "attachments=1"
    agent.run(response.http_response.aread() if mode == "async" else response.http_response.read())


def test_an_overflow_is_retried_unseen(connect, provider, dialect, stream):
    provider.window = 6000
    agent = connect(dialect, stream)
    agent.conversation = long(dialect)
    provider.script("Fine")
    assert "Fi" in agent.send()
    assert len(provider.overflows) == 1
    assert provider.last.fold


def test_an_overflow_inside_a_stream_is_retried(connect, provider):
    failure = {"code": "context_length_exceeded", "message": "exceeds the context window"}
    created = {"type": "response.created", "response": {"id": "refused"}}
    failed = {"type": "response.failed", "response": {"id": "refused", "error": failure}}
    provider.script(Raw(200, (sse(created), sse(failed))), "Fine")
    agent = connect("responses", stream=True)
    agent.conversation = long("responses")
    assert "refused" not in agent.send()
    assert agent.events[-1].response.output_text == "Fine"
    assert provider.last.fold


def test_an_overflow_without_a_cure_reaches_the_caller(connect, provider, dialect, stream):
    provider.window = 100
    agent = connect(dialect, stream)
    agent.conversation.user("word " * 2000)
    with pytest.raises(API_ERROR, match=r"context|too long"):
        agent.send()
    assert len(provider.requests) == 1


def test_other_errors_arrive_as_sent(connect, provider, dialect, stream):
    provider.script(error(dialect, 429, "Too many tokens", headers={"retry-after": "7"}))
    agent = connect(dialect, stream)
    agent.conversation.user("Hello")
    with pytest.raises(API_ERROR, match="Too many tokens") as raised:
        agent.send()
    assert raised.value.response.headers["retry-after"] == "7"
    assert len(provider.requests) == 1


def test_a_short_request_is_sent_byte_for_byte(provider):
    body = b'{ "messages":[{"content":"caf\\u00e9",  "role":"user"}], "model":"gpt-5.5" }'
    response = fanfold.http_client().post(f"{provider.url}/v1/chat/completions", content=body)
    assert response.json()["choices"][0]["message"]["content"] == "Done."
    assert provider.last.raw == body


def test_the_first_event_arrives_before_the_second_is_sent(connect, provider, dialect):
    pause = Gate()
    provider.script(Reply("Hello there", pause=pause))
    agent = connect(dialect)
    agent.conversation.user("Hello")
    events = agent.each(agent.create(stream=True))
    assert any("Hello" in event.to_json() for event in events)
    pause.set()
    assert any("there" in event.to_json() for event in events)


def test_the_usage_chunk_goes_only_to_whoever_asked(connect):
    agent = connect("chat", stream=True)
    agent.conversation.user("Hello")
    agent.send()
    assert all(chunk.choices for chunk in agent.events)
    agent.send(stream_options={"include_usage": True})
    assert agent.events[-1].usage.prompt_tokens


def test_leaving_a_stream_closes_it_and_bills_what_began(connect, provider, run):
    provider.script(Reply("Hello there", pause=Gate(), usage=Usage(777)))
    agent = connect("messages")
    agent.conversation.user("Hello")
    stream = agent.create(stream=True)
    next(agent.each(stream))
    run(stream.close())
    wait_for(provider.last.abandoned.is_set)
    assert agent.context.usage().total.input == 777


def test_a_broken_stream_is_an_error(connect, provider):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}
    provider.script(Raw(200, (sse(chunk, named=False), None)))
    agent = connect("chat", stream=True)
    agent.conversation.user("Hello")
    with pytest.raises((openai.APIConnectionError, httpx2.RemoteProtocolError)):
        agent.send()


def test_a_compressed_reply_is_decoded_once(connect, provider, stream):
    reply = {"choices": [{"index": 0, "delta": {"content": "Hi"}, "message": {"content": "Hi"}}]}
    reply["usage"] = {"prompt_tokens": 55, "completion_tokens": 1}
    body = gzip.compress(sse(reply, named=False) if stream else json.dumps(reply).encode())
    provider.script(Raw(200, (body,) if stream else body, {"content-encoding": "gzip"}))
    agent = connect("chat", stream)
    agent.conversation.user("Hello")
    assert "Hi" in agent.send()
    assert agent.context.usage().total.input == 55


def test_the_owner_header_separates_and_is_stripped(connect, provider, dialect):
    agent = connect(dialect, budget=2000, owner="house")
    agent.conversation = long(dialect)
    for owner in ("ada", "bo"):
        agent.send(extra_headers={"X-Fanfold-Owner": owner})
    agent.send()
    provider.routes["/v1/models"] = Raw(200, {"data": []})
    agent.run(agent.client.models.list(extra_headers={"x-fanfold-owner": "ada"}))

    sent = provider.requests + provider.summaries + provider.probes
    assert not any("x-fanfold-owner" in request.headers for request in sent)
    assert len(provider.folds) == 3
    for owner in ("ada", "bo", "house"):
        assert len(agent.context.conversations(owner=owner)) == 1
    assert not agent.context.conversations()


def test_a_request_sent_twice_keeps_its_owner(provider):
    client = fanfold.http_client()
    url, headers = f"{provider.url}/v1/chat/completions", {"x-fanfold-owner": "ada"}
    request = client.build_request("POST", url, json=long().body(), headers=headers)
    client.send(request)
    client.send(request)
    assert client.context.usage(owner="ada").total.calls == 2


def test_azure(connect, provider, stream):
    options = {"azure_endpoint": provider.url, "api_key": "test", "api_version": "2026-01-01"}
    agent = connect("chat", stream, make="AzureOpenAI", options=options, budget=2000)
    agent.conversation = long()
    agent.send(model="support")
    assert provider.last.path.startswith("/openai/deployments/support/chat/completions?api-v")
    assert provider.last.fold


def test_vertex(connect, provider, stream):
    options = {"region": "eu", "project_id": "p", "access_token": "test", "base_url": provider.url}
    agent = connect("messages", stream, make="AnthropicVertex", options=options, budget=2000)
    agent.conversation = long("messages")
    agent.send()
    assert provider.last.path.lower().endswith("rawpredict")
    assert provider.last.fold
    assert "model" not in provider.last.json
    assert agent.context.conversation("last").model == "claude-opus-5-5"


@pytest.mark.parametrize("signs_owner", [False, True])
def test_a_signed_request_is_left_whole(provider, caplog, signs_owner):
    body = json.dumps(long().body()).encode()
    signature = SIGNATURE.format(";x-fanfold-owner" * signs_owner)
    headers = {"authorization": signature, "x-fanfold-owner": "ada"}
    url = f"{provider.url}/openai/v1/chat/completions"
    fanfold.http_client(budget=2000).post(url, content=body, headers=headers)
    assert provider.last.raw == body
    assert ("x-fanfold-owner" in provider.last.headers) == signs_owner
    assert "signed request" in caplog.text


def test_httpx_auth_signs_the_folded_body(provider):
    def sign(request):
        request.headers["authorization"] = f"Length {len(request.content)}"
        return request

    client = fanfold.http_client(budget=2000, http={"auth": sign})
    client.post(f"{provider.url}/v1/chat/completions", json=long().body())
    assert provider.last.fold
    assert provider.last.headers["authorization"] == f"Length {len(provider.last.raw)}"


def test_a_redirect_is_followed_with_the_folded_body(connect, provider, stream):
    provider.script(Raw(307, headers={"location": "/moved/v1/chat/completions"}))
    agent = connect("chat", stream, budget=2000)
    agent.conversation = long()
    agent.send()
    assert provider.last.path.startswith("/moved/")
    assert provider.last.fold
    assert agent.context.usage().total.calls - agent.context.usage().summaries.calls == 1


def test_the_environment_s_proxy_is_used(connect, provider, monkeypatch):
    with Provider() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        agent = connect("chat", budget=2000, summary_enabled=False)
        agent.conversation = long()
        agent.send()
    assert proxy.last.path == f"{provider.url}/v1/chat/completions"
    assert proxy.last.fold
    assert not provider.requests


def test_the_sdk_s_timeouts_hold(connect, provider, dialect):
    agent = connect(dialect, budget=2000)
    assert agent.client.timeout == httpx2.Timeout(600, connect=5)
    agent.conversation = long(dialect)
    provider.script(Reply("late", gate=Gate()))
    with pytest.raises((openai.APITimeoutError, anthropic.APITimeoutError)):
        agent.send(timeout=0.1)


def test_anthropic_s_idle_timeout_holds(connect, provider, monkeypatch):
    monkeypatch.setattr("anthropic._base_client.DEFAULT_STREAM_IDLE_TIMEOUT", 0.1)
    provider.script(Reply("Hello there", pause=Gate()))
    agent = connect("messages", stream=True, budget=2000)
    agent.conversation = long("messages")
    with pytest.raises(anthropic.APITimeoutError):
        agent.send()


def test_clients_share_a_context(provider):
    context, body = fanfold.Context(budget=2000), long().body()
    for _ in range(2):
        client = fanfold.http_client(context=context)
        client.post(f"{provider.url}/v1/chat/completions", json=body)
        client.close()
    assert len(provider.folds) == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"budgett": 1}, "budgett"),
        ({"context": "x"}, "context must be"),
        ({"owner": ""}, "owner"),
        ({"http": {"verfy": False}}, "verfy"),
    ],
)
def test_wrong_arguments_are_named(arguments, named):
    with pytest.raises(fanfold.InputError, match=named):
        fanfold.http_client(**arguments)


def test_settings_beside_a_context_are_refused():
    with pytest.raises(fanfold.InputError, match="budget"):
        fanfold.async_http_client(context=fanfold.Context(), budget=2000)


@pytest.mark.parametrize("http", [None, {"headers": {"x-team": "blue"}}], ids=["plain", "custom"])
def test_a_narrative_goes_out_with_the_request_s_credentials(connect, provider, dialect, http):
    agent = connect(dialect, stream=True, budget=2000, summary_wait=True, http=http)
    agent.conversation = long(dialect)
    agent.send()
    (summary,) = provider.summaries
    assert summary.path == provider.last.path
    for name in ("authorization", "x-team"):
        assert summary.headers[name] == provider.last.headers[name]
    assert provider.default_summary in provider.last.fold
    assert agent.context.usage().summaries.calls == 1


def test_a_failed_summary_can_stop_the_turn(connect, provider, dialect):
    provider.default_summary = error(dialect, 500, "down")
    agent = connect(dialect, budget=2000, summary_on_failure="stop")
    agent.conversation = long(dialect)
    with pytest.raises(API_ERROR, match="fanfold"):
        agent.send()
    assert not provider.requests


def test_cancelling_a_turn_stops_its_wait_for_a_summary(provider):
    gate, seen = Gate(), []
    provider.script_summary(Reply("never", gate=gate))

    async def main():
        async with fanfold.async_http_client(budget=2000, summary_wait=True) as client:
            client.context.subscribe(lambda event: seen.append(str(event)))
            url = f"{provider.url}/v1/chat/completions"
            call = asyncio.create_task(client.post(url, json=long().body()))
            assert await asyncio.to_thread(gate.reached.wait, 60)
            call.cancel()
            await asyncio.to_thread(wait_for, lambda: "Context summarization interrupted" in seen)

    asyncio.run(main())
    assert not provider.requests


def test_one_client_serves_many_threads(provider):
    client = openai.OpenAI(
        api_key="test", base_url=f"{provider.url}/v1", http_client=fanfold.http_client(budget=1500)
    )

    def converse(word):
        conversation = Conversation("chat").user("Hello").assistant("Hi").user(f"I like {word}.")
        for _ in range(5):
            client.chat.completions.create(**conversation.work(2).body())

    words = ["APPLE", "PEAR", "PLUM", "QUINCE"]
    threads = [threading.Thread(target=converse, args=[word]) for word in words]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(provider.requests) == 20
    assert all(sum(word in r.text for word in words) == 1 for r in provider.requests)


def test_a_stream_that_names_no_content_type_arrives_event_by_event(connect, provider):
    agent = connect("responses", True)
    agent.conversation.user("Hello.")
    event = sse({"type": "response.output_text.delta", "delta": "Hi."})
    provider.script(Raw(200, (event, gate := Gate(), event), {"content-type": ""}))
    events = agent.each(agent.create(stream=True))
    assert next(events).delta == "Hi."
    gate.set()
    assert [event.delta for event in events] == ["Hi."]


def test_a_whole_reply_that_names_no_content_type_arrives(provider):
    provider.script(Raw(200, {"usage": {"prompt_tokens": 9}}, {"content-type": ""}))
    with fanfold.http_client() as http:
        body = Conversation("chat").user("Hello.").body()
        reply = http.post(f"{provider.url}/v1/chat/completions", json=body)
        assert reply.json()["usage"]["prompt_tokens"] == http.context.usage().total.input == 9
