"""Ollama's own API, through the proxy and through an HTTP client."""

import base64
import json

import httpx2
import pytest

import fanfold
from fanfold.dialects import OLLAMA
from fanfold.dialects.replies import Reply as Watcher
from support import Gate, Raw, count, png, prose, wire
from support.provider import SUMMARY

NDJSON = {"content-type": "application/x-ndjson"}
RULE = "Never touch the vault."


def size(request):
    return count(wire.text_of(request.json["messages"]))


def line(text, **fields):
    return (
        json.dumps({"message": {"role": "assistant", "content": text}, **fields}).encode() + b"\n"
    )


def ollama(request):
    """Like the real one, it never refuses: what is past its window is dropped unread."""
    read = min(size(request), request.json.get("options", {}).get("num_ctx", 4096))
    done = {"done": True, "done_reason": "stop", "prompt_eval_count": read, "eval_count": 2}
    if request.json.get("stream") is False:
        return Raw(200, line(SUMMARY if request.headers["x-fanfold-purpose"] else "Hi", **done))
    return Raw(200, (line("H", done=False), line("i", done=False), line("", **done)), NDJSON)


def reads(*paths):
    calls = [{"function": {"name": "read", "arguments": {"path": path}}} for path in paths]
    results = [{"role": "tool", "tool_name": "read", "content": prose(200, p)} for p in paths]
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


def history(steps):
    messages = [{"role": "user", "content": RULE}]
    for step in range(steps):
        messages += reads(f"a{step}.py", f"b{step}.py")
    return messages


@pytest.fixture(params=["proxy", "client"])
def door(request, provider, serve):
    provider.routes["/api/chat"] = ollama
    provider.routes["/api/ps"] = Raw(200, {"models": [{"name": "qwen3", "context_length": 4096}]})

    def start(**settings):
        settings = {"summary_enabled": False, **settings}
        if request.param == "proxy":
            proxy = serve(upstream=f"{provider.url}/v1", **settings)
            client = httpx2.Client(base_url=proxy.url, timeout=60, verify=False)
            client.context = proxy.context
        else:
            client = fanfold.http_client(http={"base_url": provider.url}, **settings)
        request.addfinalizer(client.close)
        return client

    return start


def chat(client, messages, **fields):
    return client.post("/api/chat", json={"model": "qwen3", "messages": messages, **fields})


def sent(provider):
    return [request for request in provider.probes if request.route == "/api/chat"]


@pytest.mark.parametrize(("options", "window"), [({}, 4096), ({"num_ctx": 2500}, 2500)])
def test_nothing_is_left_for_ollama_to_drop(door, provider, stream, options, window):
    client = door()
    for steps in range(1, 16):
        response = chat(client, history(steps), stream=stream, options=options)
        assert "".join(json.loads(s)["message"]["content"] for s in response.iter_lines()) == "Hi"
    requests = sent(provider)
    assert window * 0.6 < max(map(size, requests)) < window
    fold, after, *_ = requests[-1].json["messages"]
    assert RULE in fold["content"]
    assert after["role"] == "assistant"
    assert requests[-1].json["options"] == options
    total = client.context.usage().total
    assert (total.input, total.cost) == (sum(map(size, requests)), 0)


def test_a_larger_num_ctx_is_used(door, provider):
    chat(door(), history(15), options={"num_ctx": 32768})
    assert sent(provider)[0].json["messages"] == history(15)


def test_num_predict_is_left_room(door, provider):
    client = door(threshold=1.0)
    chat(client, history(8), options={"num_ctx": 4000, "num_predict": -1})
    chat(client, history(8), options={"num_ctx": 4000, "num_predict": 1000})
    assert [len(request.json["messages"]) == 25 for request in sent(provider)] == [True, False]


def test_a_line_arrives_before_the_next_is_sent(door, provider):
    gate = Gate()
    provider.routes["/api/chat"] = Raw(200, (line("H"), gate, line("i", done=True)), NDJSON)
    with door().stream("POST", "/api/chat", json={"messages": history(1)}) as response:
        lines = response.iter_lines()
        assert '"H"' in next(lines)
        gate.set()
        assert '"i"' in next(lines)


@pytest.mark.parametrize("status", [400, 200])
def test_an_overflow_is_retried(door, provider, status):
    refusal = b'{"error":"the input length is longer than the context length"}\n'
    answers = iter([lambda _: Raw(status, refusal, NDJSON), ollama])
    provider.routes["/api/chat"] = lambda request: next(answers)(request)
    assert "error" not in chat(door(), history(6)).text
    first, second = sent(provider)
    assert size(second) < size(first)


def test_the_narrative_keeps_the_model_loaded_as_it_is(door, provider):
    chat(door(summary_enabled=True, summary_wait=True), history(16), options={"num_ctx": 8000})
    *summaries, request = sent(provider)
    assert summaries
    assert all(summary.json["options"]["num_ctx"] == 8000 for summary in summaries)
    assert SUMMARY in wire.text_of(request.json["messages"])


def test_a_stream_reads_the_same_however_it_is_split():
    body = line('"error" and "eval_count"') + line("", done=True, prompt_eval_count=9, eval_count=2)
    for at in range(len(body)):
        reply = Watcher(OLLAMA, 200, NDJSON["content-type"])
        assert reply.feed(body[:at]) + reply.feed(body[at:]) + reply.end() == body
        assert (reply.usage.input, reply.usage.output, reply.refusal) == (9, 2, None)


def test_the_library_recognises_ollama_s_messages():
    context, image = fanfold.Context(), base64.b64encode(png(560, 560)).decode()
    view = context.prepare([{"role": "user", "content": "What is this?", "images": [image]}])
    assert 400 < view.tokens < 500

    view = context.prepare({"messages": history(15), "options": {"num_ctx": 2500}})
    assert view.tokens < 2500
    call = {"function": {"name": "recall", "arguments": {"query": "vault"}}}
    result = view.answer(call)
    assert (result["tool_name"], RULE in result["content"]) == ("recall", True)
    context.observe(view, {"message": {"content": "Hi"}, "prompt_eval_count": 1400})
    assert view.tokens == 1400
