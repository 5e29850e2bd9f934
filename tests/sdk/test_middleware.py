"""Claude on Bedrock, with real signatures and Bedrock's own binary streams."""

import hashlib
import hmac
import re
from urllib.parse import quote

import anthropic
import pytest

import fanfold
from support import Conversation, Raw, Reply, Usage, render

MODEL = "anthropic.claude-opus-5-5"
STREAM = f"/model/{MODEL}/invoke-with-response-stream"
SECRET = "not-a-real-secret"


def verifies(request):
    """Signature Version 4, as the server checks it."""
    found = re.search(
        r"/(\S+), SignedHeaders=(\S+), Signature=(\w+)", request.headers["authorization"]
    )
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    body = hashlib.sha256(request.raw).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", headers, names, body])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    signed = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), signed):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


def binary_stream(request):
    reply = render.document("messages", Reply("Done."), request.json, Usage(1234, 5))
    return Raw(200, render.frames(reply), {"content-type": render.FRAMES})


@pytest.fixture
def bedrock(provider, mode, caller, run, request):
    provider.routes[STREAM] = binary_stream

    def start(stream=False, options=None, **settings):
        middleware = fanfold.middleware(**settings)
        kind = anthropic.AnthropicBedrock if mode == "sync" else anthropic.AsyncAnthropicBedrock
        client = kind(
            aws_access_key="TEST",
            aws_secret_key=SECRET,
            aws_region="eu-west-1",
            base_url=provider.url,
            middleware=[middleware],
            max_retries=0,
            **(options or {}),
        )
        request.addfinalizer(lambda: run(client.close()))
        agent = caller(client, "messages", stream)
        agent.context = middleware.context
        agent.conversation = Conversation("messages", model=MODEL).user("Mind the gap.").work(30)
        return agent

    return start


def test_the_folded_request_is_signed(bedrock, provider):
    agent = bedrock(budget=2000, summary_enabled=False)
    assert agent.create().content[0].text == "Done."
    assert "Mind the gap." in provider.last.fold
    assert verifies(provider.last)
    assert agent.context.usage().total.input == provider.last.tokens
    provider.last.raw += b" "
    assert not verifies(provider.last)


def test_a_binary_stream_is_folded_and_billed(bedrock, provider):
    agent = bedrock(stream=True, budget=2000, summary_enabled=False)
    agent.send()
    assert "".join(e.delta.text for e in agent.events if "block_delta" in e.type) == "Done."
    (sent,) = provider.probes
    assert sent.json["messages"][0]["content"].startswith("[fanfold")
    assert verifies(sent)
    assert agent.context.usage().total.input == 1234


def test_bedrock_s_overflow_is_retried(bedrock, provider, stream):
    refusal = Raw(400, {"message": "Input is too long for requested model."})
    answers = iter([lambda _: refusal, binary_stream])
    provider.routes[STREAM] = lambda request: next(answers)(request)
    provider.script(refusal)
    bedrock(stream).send()
    first, second = provider.probes if stream else provider.requests
    assert len(second.raw) < len(first.raw)
    assert verifies(second)


def test_an_error_is_the_sdk_s_own(bedrock, provider, stream):
    provider.routes[STREAM] = provider.default = Raw(429, {"message": "Too many tokens"})
    with pytest.raises(anthropic.RateLimitError, match="Too many tokens"):
        bedrock(stream).send()


def test_the_owner_is_stripped_before_signing(bedrock, provider):
    agent = bedrock(options={"default_headers": {"X-Fanfold-Owner": "ada"}})
    agent.send()
    agent.send(extra_headers={"x-fanfold-owner": "bo"})
    for request, owner in zip(provider.requests, ("ada", "bo"), strict=True):
        assert "x-fanfold-owner" not in request.headers
        assert verifies(request)
        assert agent.context.usage(owner=owner).total.calls == 1


def test_the_narrative_is_signed_too(bedrock, provider, stream):
    agent = bedrock(stream, budget=2000, summary_wait=True)
    agent.send()
    (summary,) = provider.summaries
    assert verifies(summary)
    assert provider.default_summary in agent.context.folds("last")[-1].text


def test_a_failed_summary_can_stop_the_turn(bedrock, provider):
    provider.default_summary = Raw(500, {"message": "down"})
    with pytest.raises(anthropic.APIStatusError, match="fanfold"):
        bedrock(budget=2000, summary_on_failure="stop").send()


def test_an_http_client_folds_with_a_bearer_key(connect, provider):
    options = {"api_key": "test", "aws_region": "eu-west-1", "base_url": provider.url}
    agent = connect("messages", make="AnthropicBedrock", options=options, budget=2000)
    agent.conversation = Conversation("messages", model=MODEL).user("Mind the gap.").work(30)
    agent.send()
    assert "Mind the gap." in provider.last.fold


def test_an_http_client_points_to_the_middleware_where_no_model_is_named(connect, provider, caplog):
    options = {"api_key": "test", "aws_region": "eu-west-1", "base_url": provider.url}
    agent = connect("messages", make="AnthropicBedrock", options=options)
    agent.conversation.user("Hello")
    agent.send(model="application-inference-profile")
    assert "fanfold.middleware()" in caplog.text
