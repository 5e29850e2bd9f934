"""The summary request runs no tool, is capped, writes no useless cache, and gets accepted."""

import json

import pytest

from support import Conversation, error, rules
from support.provider import SUMMARY
from support.wire import objects

MARKER = {"type": "ephemeral"}
SCHEMA = {"type": "json_schema", "name": "x", "schema": {"type": "object"}}


@pytest.fixture
def summarise(serve, provider, settle):
    """Runs a tool loop up to its first fold, and returns the last summary request."""

    def run(dialect, model, extra_tool=None, thinking=None, settings=None, **fields):
        proxy = serve(context_limit=8000, **settings or {})
        client = Conversation(dialect, proxy.url, model=model, **fields).user("Tidy the notes.")
        if extra_tool:
            client.fields["tools"], client.tools = [*client.body()["tools"], extra_tool], None
        while not provider.folds:
            client.loop(provider, 1, tokens=400, thinking=thinking)
            settle()
        assert SUMMARY in provider.last.fold
        return provider.summaries[-1]

    return run


def is_transcript(request):
    kinds = {found.get("type") for found in objects(request.json)}
    plain = "tools" not in request.json and b"cache_control" not in request.raw
    return plain and "thinking" not in kinds and len(request.entries) == 1


def marked(request):
    return [at for at, entry in enumerate(request.entries) if "cache_control" in json.dumps(entry)]


@pytest.mark.parametrize(
    ("dialect", "tool"),
    [
        ("messages", {"type": "web_search_20260209", "name": "web_search"}),
        ("messages", {"type": "web_fetch_20260209", "name": "web_fetch"}),
        ("messages", {"type": "not_invented_yet_20280101", "name": "new"}),
        ("responses", {"type": "mcp", "server_label": "shop"}),
        ("responses", {"type": "x_search"}),
        ("responses", {"type": "namespace", "name": "n", "tools": [{"type": "mcp"}]}),
        ("chat", {"type": "openrouter:web_search"}),
        ("chat", {"type": "builtin_function", "function": {"name": "$web_search"}}),
        ("chat", {"googleSearch": {}}),
    ],
)
def test_a_hosted_tool_means_a_transcript(summarise, dialect, tool):
    model = "claude-opus-5-6" if dialect == "messages" else "gpt-5.5"
    assert is_transcript(summarise(dialect, model, tool, thinking="Hm.", cache=True))


@pytest.mark.parametrize(
    ("dialect", "field", "value"),
    [
        ("messages", "mcp_servers", [{"type": "url", "url": "https://tools.invalid", "name": "a"}]),
        ("responses", "prompt", {"id": "pmpt_1"}),
        ("chat", "plugins", [{"id": "web"}]),
        ("chat", "web_search_options", {}),
        ("chat", "search_parameters", {"mode": "auto"}),
        ("chat", "enable_search", True),
        ("chat", "data_sources", [{"type": "azure_search"}]),
        ("chat", "extra_body", {"google": {"tools": [{"url_context": {}}]}}),
    ],
)
def test_a_field_that_brings_tools_means_a_transcript(summarise, dialect, field, value):
    sent = summarise(dialect, "gpt-5.5", **{field: value})
    assert is_transcript(sent) and field not in sent.json


def test_openais_own_tools_are_switched_off_and_its_cache_is_read(summarise, provider):
    sent = summarise("responses", "gpt-6.3-astra", {"type": "web_search"})
    assert sent.json["tool_choice"] == "none" and sent.json["tools"] == provider.last.json["tools"]


def test_a_tool_that_the_client_runs_changes_nothing(summarise, provider):
    sent = summarise("messages", "claude-opus-5-6", {"type": "bash_20250124", "name": "sh"})
    assert "tool_choice" not in sent.json and sent.json["tools"] == provider.last.json["tools"]


def test_a_name_that_adds_search_is_not_used(summarise):
    assert summarise("chat", "openai/gpt-5.5:online").json["model"] == "openai/gpt-5.5"


@pytest.mark.parametrize("model", ["gpt-4o-search-preview", "perplexity/sonar-pro", "@preset/a"])
def test_a_model_that_always_has_tools_is_not_asked(model, proxied, provider, grow):
    _, conversation = proxied()
    conversation.fields["model"] = model
    grow(conversation)
    assert not provider.summaries


def test_only_known_fields_are_repeated(summarise):
    left = {"safeguards": [{"type": "x"}], "features": {"browse": True}, "service_tier": "auto"}
    kept = {"inference_geo": "us", "metadata": {"user_id": "a"}, "speed": "fast"}
    sent = summarise("messages", "claude-opus-5-6", cache=True, **left, **kept).json
    assert not left.keys() & sent.keys() and sent.items() >= kept.items()


@pytest.mark.parametrize(
    ("dialect", "model", "name"),
    [
        ("chat", "gpt-5.5", "max_completion_tokens"),
        ("chat", "deepseek-v4-pro", "max_tokens"),
        ("responses", "gpt-5.5", "max_output_tokens"),
        ("messages", "claude-opus-5-6", "max_tokens"),
    ],
)
def test_the_reply_is_capped_with_room_to_think(serve, provider, settle, dialect, model, name):
    client = Conversation(dialect, serve(budget=6000).url, model=model).user("Go.")
    while not provider.summaries:
        client.loop(provider, 1, tokens=400)
        settle()
    assert provider.summaries[0].json[name] == 16_000


@pytest.mark.parametrize("automatic", [False, True])
def test_the_only_marker_is_where_the_clients_was(summarise, automatic):
    fields = {"cache_control": MARKER} if automatic else {"cache": True}
    sent = summarise("messages", "claude-opus-5-6", **fields)
    assert marked(sent) == [len(sent.entries) - 2] and "cache_control" not in sent.json


def test_a_marker_on_a_reminder_moves_to_the_request_before(serve, provider, settle):
    client = Conversation("messages", serve(context_limit=8000).url, cache=True).user("Go.")
    while not provider.summaries:
        client.work(1).add({"role": "system", "content": "Be brief."}).post()
        settle()
    sent = provider.summaries[0]
    assert marked(sent) == [len(provider.requests[-2].entries) - 1]


@pytest.mark.parametrize(
    ("model", "fields", "system_is_cached"),
    [
        ("claude-opus-5-6", {"output_config": {"format": SCHEMA}, "speed": "fast"}, False),
        ("claude-opus-4-8", {"tool_choice": {"type": "any"}}, True),
        ("claude-opus-5", {"tool_choice": {"type": "any"}, "speed": "fast"}, False),
        ("claude-haiku-4-5", {"thinking": "Hm."}, True),
        ("claude-sonnet-4-5", {"thinking": "Hm."}, True),
    ],
)
def test_no_marker_where_a_miss_is_certain(summarise, model, fields, system_is_cached):
    sent = summarise("messages", model, cache=True, **fields)
    assert not marked(sent) and "speed" not in sent.json
    assert ("cache_control" in json.dumps(sent.json["system"])) == system_is_cached


def test_a_cold_view_that_is_about_to_be_folded_is_not_cached(serve, provider):
    proxy = serve(context_limit=12_000, summary={"wait": True})
    Conversation("messages", proxy.url, cache=True).user("Go.").work(22).send()
    (sent,) = provider.summaries
    assert b"cache_control" not in sent.raw


def test_openai_is_told_not_to_cache_a_transcript(summarise):
    sent = summarise("responses", "gpt-6.3-astra", prompt={"id": "pmpt_1"})
    assert sent.json["prompt_cache_options"] == {"mode": "explicit"}


def test_after_any_other_refusal_the_next_attempt_is_a_transcript(summarise, provider):
    provider.script_summary(error("chat", 400, "No."))
    assert is_transcript(summarise("chat", "gpt-5.5")) and len(provider.summaries) == 2


@pytest.mark.parametrize(
    ("rule", "model", "fields"),
    [
        (rules.mistral, "mistral-large-4", {}),
        (rules.dashscope, "qwen3-32b", {"enable_thinking": True, "stream": True}),
        (rules.dashscope, "qwen3-32b", {"stream": True}),
        (rules.short_replies, "deepseek-chat", {}),
        (rules.unsupported("max_tokens"), "my-deployment", {}),
        (rules.unsupported("max_completion_tokens"), "gpt-4o", {}),
        (rules.unsupported("prompt_cache_options"), "gpt-5.6", {"plugins": [{"id": "web"}]}),
    ],
)
def test_a_providers_own_rule_costs_one_refusal(serve, provider, settle, rule, model, fields):
    provider.rules.append(rule)
    client = Conversation("chat", serve(budget=6000).url, model=model, **fields).user("Go.")
    while len(provider.folds) < 2:
        client.loop(provider, 1, tokens=400)
        settle()
    assert all(SUMMARY in fold for fold in provider.folds)
    assert [sent.status for sent in provider.summaries[:3]] == [400, 200, 200]
    assert len(provider.invalid) == 1
    provider.invalid.clear()
