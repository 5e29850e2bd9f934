"""What is particular to Gemini's own API. The property tests cover the rest."""

import io
import json
import re

import pytest

from fanfold import Context
from fanfold.proxy.routing import Router
from support import Call, Conversation, Raw, Reply, Usage, gemini, png, prose, wait_for
from support.conversation import http
from support.wire import objects

MODEL = "gemini-3.8-flash"
VERTEX = f"/v1/projects/p/locations/global/publishers/google/models/{MODEL}"
USAGE = Usage(prompt=9000, output=40, cached=8000, reasoning=300)


def working(url="", steps=30, **fields):
    return Conversation("gemini", url, **fields).user("Mind the gap.").work(steps)


def in_snake_case(value):
    if isinstance(value, dict):
        return {re.sub("(?=[A-Z])", "_", k).lower(): in_snake_case(v) for k, v in value.items()}
    return list(map(in_snake_case, value)) if isinstance(value, list) else value


def test_the_route_leads_to_google_unless_the_settings_name_another(serve, provider):
    path = gemini.path(MODEL, stream=True)
    _, url = Router({}, None).route(f"/gemini{path}", {})
    assert url == f"https://generativelanguage.googleapis.com{path}"
    _, url = Router({}, "http://127.0.0.1:1").route(f"/gemini{path}", {})
    assert url == f"http://127.0.0.1:1/gemini{path}"  # a gateway's key stays with the gateway
    proxy = serve(budget=2000, upstreams={"gemini": f"{provider.url}/mine/v1beta"})
    working(f"{proxy.url}/gemini", stream=True).send()
    assert provider.last.path.startswith("/mine/v1beta/models/") and provider.last.fold


@pytest.mark.parametrize("place", [f"/v1beta/models/{MODEL}", VERTEX])
@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent?alt=sse&key=k"])
def test_a_fold_its_usage_and_its_summary(serve, provider, place, method):
    proxy = serve(budget=4000, summary_wait=True)
    config = {"responseMimeType": "application/json", "thinkingConfig": {"thinkingLevel": "LOW"}}
    forced = {"functionCallingConfig": {"mode": "ANY"}}
    body = working(generationConfig=config, toolConfig=forced).body()
    provider.script(Reply("Done.", thinking="Hm.", usage=USAGE))
    assert "Done." in http.post(f"{proxy.url}{place}:{method}", json=body).text
    sent = provider.last
    assert "Mind the gap." in sent.opening and "It is not finished yet." in sent.record
    assert sent.json | {"contents": 0} == body | {"contents": 0}
    (summary,) = provider.summaries
    assert summary.path == f"{place}:generateContent" + "?key=k" * ("key" in method)
    assert b"ANY" not in summary.raw and b"responseMimeType" not in summary.raw
    assert wait_for(lambda: proxy.context.conversation("last").tokens == 9000)
    assert proxy.context.conversation("last").model == MODEL


@pytest.mark.parametrize("form", ["whole", "events", "array"])
def test_cached_and_thought_tokens_are_billed(serve, provider, form):
    proxy = serve()
    provider.script(Reply('A } and a " in {text', thinking="Hm.", usage=USAGE))
    path = gemini.path(MODEL, form != "whole").removesuffix("?alt=sse" * (form == "array"))
    response = http.post(proxy.url + path, json=working(steps=1).body())
    if form == "array":
        assert len(response.json()) == 2
    cost = wait_for(lambda: proxy.context.usage().total.cost)
    assert cost == pytest.approx((1000 * 1.5 + 8000 * 0.15 + 340 * 7.5) / 1e6)


@pytest.mark.parametrize(
    "said",
    [
        "The input token count ({}) exceeds the maximum number of tokens allowed (5000).",
        "The input token count exceeds the maximum number of tokens allowed 5000.",
        "Unable to submit request because the input token count is {} but model only supports "
        "up to 5000. Reduce the input token count and try again.",
    ],
)
def test_an_overflow_teaches_the_window(serve, provider, said):
    client = working(serve(summary_enabled=False).url, stream=True)
    provider.script(lambda sent: Raw(400, [{"error": {"message": said.format(sent.tokens)}}]))
    assert client.send() == "Done."
    assert provider.last.fold and provider.last.tokens < 5000


def test_a_quota_is_no_overflow(serve, provider):
    quota = {
        "code": 429,
        "message": "input token count, limit: 1000",
        "status": "RESOURCE_EXHAUSTED",
    }
    provider.script(Raw(429, {"error": quota}))
    assert working(serve().url).post().status_code == 429 and len(provider.requests) == 1


def test_snake_case_folds_as_camel_case_does():
    body = working().user("And this?", png(8, 8)).body(generationConfig={"maxOutputTokens": 900})
    folds = []
    for spelt in (body, in_snake_case(body)):
        view = Context(model=MODEL, budget=3000).prepare(spelt)
        folds.append((view.fold.cut, re.sub(r"fold-\w+", "", view.fold.text)))
        assert view.request.keys() == spelt.keys()
    assert folds[0] == folds[1] and b"functionResponse" not in view.encode()


@pytest.mark.parametrize("with_ids", ["functionCall", "functionResponse", "both", "neither"])
def test_parallel_calls_of_one_function_pair_with_their_own_results(serve, provider, with_ids):
    client = Conversation("gemini", serve(budget=12_000).url).user("Test both.")
    client.assistant(calls=[Call("bash", {"command": f"make {name}"}) for name in "ab"])
    client.results("Error: a is broken", "Error: b is broken")
    for turn in client.history[-2:]:
        for at, part in enumerate(turn["parts"]):
            kind = "functionCall" if "functionCall" in part else "functionResponse"
            part[kind] |= {"id": f"call-{at}"} if with_ids in (kind, "both") else {}
    if with_ids == "both":
        client.history[-1]["parts"].reverse()
    client.assistant(calls=[Call("bash", {"command": "true"})]).results("")  # the carrier
    client.work(8, 2000).send()
    for name in "ab":
        assert re.search(rf"make {name}\b[^$]*?(\w) is broken", provider.last.fold)[1] == name


def test_only_the_oversized_one_of_two_results_is_clipped(serve, provider):
    client = Conversation("gemini", serve(context_limit=6000).url).user("Read both.")
    client.assistant(calls=[Call("read", {"path": name}) for name in "ab"])
    client.results("short", {"rows": [prose(9000)]}).send()
    short, long = gemini.found(provider.last.entries[-1], "functionResponse")
    assert short["response"] == {"output": "short"} and "left out" in long["response"]["output"]


def test_a_structured_result_keeps_its_fields_when_it_carries_the_record(serve, provider):
    client = working(serve(budget=3000).url)
    for found in objects(client.history):
        if "response" in found:
            found["response"]["status"] = 7
    client.send()
    results = [found["response"] for found in objects(provider.last.entries) if "response" in found]
    assert provider.last.record and all(result["status"] == 7 for result in results)


def test_calls_of_earlier_turns_may_have_lost_their_signatures(serve, provider):
    client = Conversation("gemini", serve(budget=3000).url).user("Begin.").work(8, 5)
    for part in objects(client.history):
        part.pop("thoughtSignature", None)
    client.assistant("Begun.").user("Go on.")
    for _ in range(20):
        client.work(1, 700).send()
        client.history.pop()
    assert len(provider.folds) > 1


def test_media_is_counted_by_what_it_is():
    pdf = {
        "inline_data": {"mime_type": "application/pdf", "data": b"/Type /Page " * 3 + b"x" * 10**6}
    }
    image = {"inlineData": {"mimeType": "image/png", "data": png(2000, 2000)}}
    linked = {"fileData": {"mimeType": "image/jpeg", "fileUri": "gs://bucket/a.jpg"}}
    view = Context(model=MODEL).prepare([{"parts": [pdf, image, linked, {"text": "Look."}]}])
    assert [part.tokens for part in view.items[0].parts] == [3 * 560, 1120, 1120, 0]
    assert view.items[0].role == "user" and view.items[0].parts[1].text == "image 2000x2000"


@pytest.mark.parametrize(
    "fields", [{"cachedContent": "cachedContents/a"}, {"tools": [{"googleSearch": {}}]}]
)
def test_the_summary_call_can_run_none_of_googles_tools(serve, provider, fields):
    client = working(serve(budget=4000, summary_wait=True).url, system="")
    client.tools = {}
    client.send(**fields)
    assert provider.last.fold and provider.last.json.items() >= fields.items()
    assert provider.summaries and not any(s.json.keys() & fields for s in provider.summaries)


def test_a_large_cached_prefix_does_not_cause_a_fold_at_every_step(serve, provider):
    client = working(serve(budget=8000, summary_enabled=False).url, 1, cachedContent="a")
    call = Call("read", {"path": "a"})
    provider.default = lambda sent: Reply(calls=[call], usage=Usage(sent.tokens + 50_000))
    for step in range(40):
        client.send()
        client.results(prose(300, step))
    assert 1 <= len(provider.folds) <= 6


def test_counting_tokens_uses_the_fold_and_starts_none(serve, provider):
    client = working(url := serve(budget=3000).url)
    counting = f"{url}/v1beta/models/{MODEL}:countTokens"
    whole = http.post(counting, json=client.body(), headers=client.headers).json()["totalTokens"]
    client.send()
    folded = http.post(counting, json=client.body(), headers=client.headers).json()["totalTokens"]
    assert whole > 9000 and folded < 3000


def test_the_keys_of_hosted_tools_are_not_archived(serve, provider):
    proxy = serve()
    transport = {"url": "https://tools.example", "headers": {"authorization": "plum-secret"}}
    client = working(proxy.url, 1)
    client.tools = {}
    client.send(tools=[{"mcpServers": [{"streamableHttpTransport": transport}]}])
    stored = wait_for(proxy.context.conversations) and proxy.context.history("last")
    assert b"plum-secret" in provider.last.raw and b"plum-secret" not in stored.encode([])


def test_a_spending_limit_caps_the_reply(serve, provider):
    working(serve(spend_limit=0.05).url, 1).send(generationConfig={"temperature": 0})
    config = provider.last.json["generationConfig"]
    assert config["temperature"] == 0 and 256 <= config["maxOutputTokens"] < 7000


@pytest.mark.parametrize("bare", [False, True])
def test_compact_folds_a_saved_request(cli, tmp_path, bare):
    body = working().body()
    (path := tmp_path / "request.json").write_text(json.dumps(body["contents"] if bare else body))
    status, out, err = cli("compact", path, "--json")
    assert status == 0, err
    folded = body | {"contents": json.loads(out)} if bare else json.loads(out)
    gemini.check(folded, folded["contents"])
    assert folded.keys() == body.keys() and len(folded["contents"]) < 30
    assert "Mind the gap." in cli("show", "last", "m1").out


def test_recall_brings_an_image_back():
    client = Conversation("gemini").user("Look.", image := png(8, 8)).work(30)
    context = Context(model=MODEL, budget=3000)
    page = context.recall_page(context.prepare(client.history).fold.handle, {"ref": "m1"})
    text, picture = page.content("gemini")
    assert "Look." in text["text"] and picture == client.history[0]["parts"][1]
    assert page.attachments[0].data == image


def test_the_agent_speaks_it(cli, provider, monkeypatch):
    monkeypatch.setenv("GEMINI_BASE_URL", provider.url)
    monkeypatch.setenv("GEMINI_API_KEY", "made-up")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO()))
    provider.script(Reply("Looking.", [Call("recall", {"query": "gap"})], "Hm."), "Found it.")
    status, out, err = cli("chat", "--model", MODEL, "-p", "Mind the gap.")
    assert status == 0 and "Found it." in out, err
    assert provider.last.headers["x-goog-api-key"] == "made-up"
    assert gemini.found(provider.last.entries[-1], "functionResponse")[0]["name"] == "recall"
