"""What the gauge shows, and windows that local servers report."""

import pytest

from support import Conversation, Raw, Reply, Usage, prose, wait_for


def gauge_of(proxy, tokens):
    """The only conversation, once its size is as expected."""
    return wait_for(lambda: [c for c in proxy.context.conversations() if c.tokens == tokens], 20)[0]


@pytest.mark.parametrize("stream", [False, True])
def test_cached_tokens_count_once(serve, provider, dialect, stream):
    proxy = serve(context_limit=32_000)
    provider.script(Reply("Yes.", usage=Usage(4000, output=5, cached=3900)))
    Conversation(dialect, proxy.url).ask(prose(3500), stream=stream)
    assert gauge_of(proxy, 4000).window == 32_000


def test_the_gauge_shows_the_models_window_and_where_the_fold_is_due(serve, provider):
    provider.script(Reply("Yes.", usage=Usage(180_000)))
    proxy = serve(budget=200_000)
    Conversation("messages", proxy.url).ask("Hi.")
    found = gauge_of(proxy, 180_000)
    assert found.window == 1_000_000 and 200_000 <= found.due < 201_000


def test_reported_usage_beats_the_estimate(client, provider):
    provider.script(Reply("Yes.", usage=Usage(6500)))
    client.talk(12).ask("Go on.")
    client.ask("More.")
    assert not provider.requests[0].fold and provider.last.fold


def test_usage_of_zero_does_not_switch_folding_off(client, provider):
    provider.default = Reply(prose(400), usage=Usage(0))
    for turn in range(25):
        client.ask(f"Question {turn}?")
    assert provider.folds and not provider.overflows


def test_a_subscription_has_no_default_budget(serve, provider):
    client = Conversation("messages", serve().url).user("Go.").work(40, 3000)
    client.headers["authorization"] = "Bearer sk-ant-oat01-made-up"
    client.send()
    assert provider.last.tokens > 120_000 and not provider.last.fold


LOADED = {"key": "m", "loaded_instances": [{"id": "m", "config": {"context_length": 4096}}]}
SERVERS = {
    "llama.cpp": ("/props", {"default_generation_settings": {"n_ctx": 4096}}),
    "vllm": ("/v1/models", {"data": [{"id": "m", "max_model_len": 4096}]}),
    "ollama": ("/api/ps", {"models": [{"name": "m:latest", "context_length": 4096}]}),
    "lm studio": ("/api/v1/models", {"models": [{**LOADED, "max_context_length": 131_072}]}),
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_local_servers_window_beats_a_larger_setting(serve, provider, logged, server):
    path, answer = SERVERS[server]
    provider.routes[path], provider.window = Raw(200, answer), 4096
    Conversation("chat", serve(context_limit=32_000).url, model="m").user("Go.").loop(provider, 30)
    assert provider.folds and not provider.overflows
    assert len(logged("4,096")) == 1


def test_ollama_is_taken_to_have_4096_until_its_model_is_loaded(serve, provider):
    loaded = {"name": "m:latest", "context_length": 32_768}
    provider.routes["/api/ps"] = lambda _: Raw(200, {"models": [loaded] * bool(provider.requests)})
    client = Conversation("chat", serve().url, model="m")
    client.fork().talk(20).ask("Go on.")
    assert provider.last.fold and provider.last.tokens < 4096
    client.user("Another.").work(40).send()
    assert not provider.last.fold


@pytest.mark.parametrize("stream", [False, True])
def test_ollamas_silent_truncation_is_an_overflow_and_no_calibration(serve, provider, stream):
    provider.routes["/api/ps"] = Raw(200, {"models": [{"name": "m", "context_length": 32_768}]})
    provider.default = lambda request: Reply(
        "Whole." if request.tokens <= 4096 else "Cut.", usage=Usage(min(request.tokens, 4096))
    )
    client = Conversation("chat", serve().url, model="m", stream=stream).talk(40)
    first = client.ask("Go on.")
    assert stream or first == "Whole."  # a stream has reached the client before its usage is known
    assert client.ask("More.") == "Whole." and provider.last.fold
