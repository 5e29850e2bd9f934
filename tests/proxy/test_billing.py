"""A call is priced as its provider bills it."""

import pytest
from openai import OpenAI

import fanfold
from fanfold.upstream import Upstream
from support import Conversation, Reply, Usage, wait_for

# A thousand tokens of either kind cost a dollar.
PRICED = {"models": {"*": {"input_price": 1_000, "output_price": 1_000}}}


def total(context, calls=1):
    return wait_for(lambda: (found := context.usage().total).calls >= calls and found)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_that_shows_only_in_the_total_is_output(serve, provider, stream):
    proxy = serve(**PRICED)
    provider.script(Reply("Yes.", usage=Usage(900, 100, reasoning=10_000)))
    Conversation("chat", proxy.url, model="grok-4.7").ask("Well?", stream=stream)
    found = total(proxy.context)
    assert found.output == 10_100 and found.cost == pytest.approx(11)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("dialect", "model", "fields", "factor"),
    [
        ("messages", "claude-opus-5-5", {"speed": "fast"}, 2),
        ("messages", "claude-opus-5-5", {"speed": "fast", "inference_geo": "us"}, 2.2),
        ("messages", "claude-opus-5-5", {"service_tier": "priority"}, 1),
        ("messages", "anthropic/claude-opus-5-fast", {"speed": "fast"}, 1),
        ("responses", "gpt-5.5", {"service_tier": "priority"}, 2.5),
        ("responses", "gpt-6.2-sol", {"service_tier": "ultrafast"}, 3),
        ("chat", "gpt-5.6", {"service_tier": "fast"}, 2),
        ("chat", "gpt-5.6", {"service_tier": "flex"}, 0.5),
        ("chat", "gpt-5.6", {"service_tier": "default"}, 1),
    ],
)
def test_a_service_has_its_own_price(serve, provider, dialect, model, fields, factor, stream):
    proxy = serve(**PRICED)
    provider.script(Reply("Yes.", usage=Usage(900, 100)))
    Conversation(dialect, proxy.url, model=model, **fields).ask("Well?", stream=stream)
    assert total(proxy.context).cost == pytest.approx(factor)


def test_the_library_reads_the_service_from_a_response(provider):
    provider.script(Reply("Yes.", usage=Usage(900, 100)))
    request = {"model": "gpt-5.6", "input": "Well?", "service_tier": "priority"}
    with fanfold.Context(**PRICED) as context:
        view = context.prepare(request)
        sdk = OpenAI(base_url=f"{provider.url}/v1", api_key="fake")
        context.observe(view, sdk.responses.create(**view.request))
        assert total(context).cost == pytest.approx(2)


def test_the_saving_is_against_the_same_service(serve, provider):
    def saved(**fields):
        proxy = serve(context_limit=100_000, budget=4000, summary={"enabled": False}, **PRICED)
        client = Conversation("messages", proxy.url, **fields).user(f"Go {len(fields)}.")
        before = proxy.context.usage().total
        client.loop(provider, 20, tokens=400)
        return total(proxy.context, before.calls + 20).saved - (before.saved or 0)

    usual = saved()
    assert usual > 0 and saved(speed="fast") == pytest.approx(2 * usual, rel=0.2)


@pytest.mark.parametrize(
    ("base", "bearer", "is_login"),
    [
        ("https://api.openai.com", "an-opaque-token", True),
        ("https://api.openai.com", "sk-made-up", False),
        ("https://gateway.invalid", "an-opaque-token", False),
    ],
)
def test_sign_in_with_chatgpt_is_told_from_a_key(base, bearer, is_login):
    assert Upstream(base, headers={"authorization": f"Bearer {bearer}"}).subscription == is_login
