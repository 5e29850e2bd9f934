"""The proxy in team mode: whose key goes out, whose conversation it is, and who pays."""

import re

import anthropic
import openai
import pytest
from google import genai

from support import Raw, Reply, wait_for
from support.replies import Usage
from support.team import PROVIDER_KEY, Caller

PRICED = {"models": {"*": {"input_price": 0, "output_price": 1_000}}}


def test_the_provider_gets_the_servers_key_and_never_the_callers(serve_team, provider, dialect):
    server = serve_team(budget=3_000, summary={"wait": True})
    talk = server.member.conversation(dialect, stream=True).user("Read them.").work(20)
    talk.headers |= {"x-api-key": server.member.key, "cookie": "a=b", "openai-project": "other"}
    talk.send()
    assert provider.last.fold
    for request in (provider.last, provider.summaries[0]):
        sent = str(request.headers)
        assert PROVIDER_KEY in sent
        assert not re.search("sk-ff-|cookie|openai-project|x-fanfold-owner", sent, re.IGNORECASE)


def test_the_sdks_work_with_a_fanfold_key(serve_team, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics-key")
    monkeypatch.setenv("OPENAI_API_KEY", "openais-key")
    upstreams = {name: f"{provider.url}/{name}" for name in ("openai", "anthropic")}
    server, hello = serve_team(upstreams=upstreams), [{"role": "user", "content": "Hello"}]

    sdk = openai.OpenAI(base_url=f"{server.url}/openai/v1", api_key=server.member.key)
    sdk.chat.completions.create(model="gpt-5.5", messages=hello)
    assert provider.last.headers["authorization"] == "Bearer openais-key"
    sdk = anthropic.Anthropic(base_url=f"{server.url}/anthropic", api_key=server.member.key)
    sdk.messages.create(model="claude-opus-5-5", messages=hello, max_tokens=10)
    assert provider.last.headers["x-api-key"] == "anthropics-key"
    with pytest.raises(anthropic.AuthenticationError, match="fanfold key"):
        sdk.copy(api_key="wrong").messages.create(model="m", messages=hello, max_tokens=10)


@pytest.mark.parametrize("version", ["v1", "v1beta"])
def test_googles_sdk_works_with_a_fanfold_key(serve_team, provider, monkeypatch, version):
    monkeypatch.setenv("GEMINI_API_KEY", "googles-key")
    server = serve_team(upstreams={"gemini": provider.url}, upstream=None, **PRICED)
    provider.routes[f"/{version}/models"] = Raw(200, {"models": [{"name": "models/one"}]})
    options = {"base_url": f"{server.url}/gemini", "api_version": version}
    sdk = genai.Client(api_key=server.member.key, http_options=options)
    assert list(sdk.models.generate_content_stream(model="gemini-3.8-flash", contents="Hello"))
    assert [model.name for model in sdk.models.list()] == ["models/one"]
    for request in (provider.last, provider.probes[-1]):
        assert request.headers["x-goog-api-key"] == "googles-key"
    assert server.context.usage(owner=server.member.person.owner).total.cost > 0


def test_a_key_in_the_query_serves_gemini_and_is_not_sent_on(serve_team, provider):
    server = serve_team()
    talk = server.member.conversation("gemini").user("Hello")
    talk.headers = {"x-goog-user-project": "other"}
    assert talk.post("?key=wrong").status_code == 401
    assert talk.post(f"?key={server.member.key}&%24userProject=other").status_code == 200
    assert provider.last.headers["x-goog-api-key"] == PROVIDER_KEY
    assert not re.search("sk-ff-|other", f"{provider.last.path} {provider.last.headers}")
    assert Caller(server.url, "").api("GET", f"/spend?key={server.admin.key}", status=401)


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_that_quotes_the_servers_key_is_not_passed_on(serve_team, provider, status):
    provider.script(Raw(status, {"error": {"message": f"'api_key:{PROVIDER_KEY}' is suspended"}}))
    said = serve_team().member.conversation("gemini").user("Hello").post().text
    assert "tell its operator" in said
    assert PROVIDER_KEY not in said


@pytest.mark.parametrize(
    "headers",
    [
        {"x-fanfold-owner": "local"},
        {"connection": "x-fanfold-owner"},
        {"x-fanfold-purpose": "summary"},
        {"chatgpt-account-id": "any"},
    ],
)
def test_no_header_changes_the_owner_or_the_bill(serve_team, provider, headers):
    server = serve_team(**PRICED)
    provider.default = Reply("Done.", usage=Usage(50, 100))
    server.admin.api("PUT", f"/people/{server.member.person.id}/limit", {"dollars": 0.15})
    talk = server.member.conversation(max_tokens=100).user("Hello")
    talk.headers |= headers
    assert [talk.post().status_code for _ in range(2)] == [200, 402]
    assert server.context.usage(owner=server.member.person.owner).total.cost == pytest.approx(0.1)
    assert not server.context.conversations()


def test_what_is_not_metered_is_not_sent(serve_team, provider):
    server, provider.routes["/v1/models"] = serve_team(), Raw(200, {"data": []})
    for method, path in [
        ("POST", "/v1/embeddings"),
        ("POST", "/anthropic/v1/messages/batches"),
        ("POST", "/v1/threads/one/messages"),
        ("POST", "/threads/messages"),
        ("POST", "/v1/embeddings%3F/chat/completions"),
        ("POST", "/v1beta/models/gemini-3.8-flash:batchGenerateContent"),
        ("POST", "/v1beta/tunedModels/theirs:generateContent"),
        ("GET", "/v1beta/files"),
        ("GET", "/v1/responses/resp_1"),
        ("GET", "/openai/v1/chat/completions"),
        ("DELETE", "/v1/models"),
    ]:
        assert server.member.request(method, path, json={}).status_code == 403, path
    unreadable = server.member.request("POST", "/v1/responses", json={"prompt": {"id": "stored"}})
    assert unreadable.status_code == 400
    encoded = {"headers": {"content-encoding": "unknown"}, "content": b"\x01\x02"}
    assert server.member.request("POST", "/v1/messages", **encoded).status_code == 400
    assert not (provider.probes or provider.requests)
    assert server.member.request("GET", "/openai/v1/models").json() == {"data": []}


def test_the_tightest_limit_is_named(serve_team, provider):
    server = serve_team(**PRICED)
    provider.default = Reply("Done.", usage=Usage(50, 100))
    server.admin.api("PUT", "/limit", {"dollars": 0.25, "period": "week"})
    server.admin.api("PUT", f"/people/{server.member.person.id}/limit", {"dollars": 0.1})

    def call(caller):
        return caller.conversation(max_tokens=100).user("Hello").post()

    assert call(server.member).status_code == 200
    assert "of this person, $0.10 a month" in call(server.member).text
    assert call(server.colleague).status_code == 200
    assert "of the workspace north, $0.25 a week" in call(server.colleague).text
    assert call(server.outsider).status_code == 200
    assert server.admin.api("GET", "/spend")["workspace"]["spent"] == pytest.approx(0.2)
    server.admin.api("PUT", "/limit", {"dollars": None})
    assert call(server.colleague).status_code == 200


def test_identical_histories_share_nothing(serve_team, provider):
    server = serve_team(budget=3_000, summary={"enabled": False})
    talk = server.member.conversation().user("Read them.").work(20)
    twin = talk.fork()
    twin.headers["authorization"] = f"Bearer {server.colleague.key}"
    talk.post()
    server.context.pin("last", "A private pin.", owner=server.member.person.owner)
    twin.post()
    first, second = (re.search(r"fold-\d+", fold)[0] for fold in provider.folds)
    assert first != second
    assert "private pin" not in provider.last.text
    deleted = server.context.delete("last", owner=server.member.person.owner)
    assert not deleted.sharing
    assert (
        "Read them."
        in server.colleague.api("POST", "/recall", {"handle": second, "ref": "m1"})["text"]
    )


def test_a_chat_in_the_console_has_the_same_key_and_limit(serve_team, provider):
    server = serve_team(model="gpt-5.5", **PRICED)
    provider.default = Reply("Done.", usage=Usage(50, 100))

    def chat(text):
        return server.member.request("POST", "/fanfold/chat", data={"text": text})

    chat("Hello")
    wait_for(lambda: server.member.api("GET", "/spend")["people"][0]["spent"] == 0.1)
    assert PROVIDER_KEY in provider.last.headers["authorization"]
    server.admin.api("PUT", "/limit", {"dollars": 0.1})
    turn = chat("Again").headers["location"] + "/turn"
    wait_for(lambda: "spending limit" in server.member.request("GET", turn).text)
    assert len(provider.requests) == 1


def test_a_foreign_host_is_refused_but_may_ask_for_health(serve_team):
    server = serve_team(allowed_hosts="https://Fold.example:8443, other.example")
    for host, status in (("fold.example", 200), ("elsewhere.example", 403)):
        answer = server.member.request("GET", "/fanfold/api/me", headers={"host": host})
        assert answer.status_code == status
    stranger = Caller(server.url, "")
    assert stranger.request("GET", "/fanfold/ready", headers={"host": "pod"}).status_code == 200
