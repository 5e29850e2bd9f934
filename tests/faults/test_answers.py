"""What fanfold concludes from the rarer things that providers answer."""

import json
from itertools import pairwise

import pytest

from fanfold import Context
from support import Conversation, Raw, Reply, Usage, error, png, prose, render, wait_for
from support.conversation import http
from support.replies import sse
from support.wire import text_of

BEDROCK = "/model/us.anthropic.claude-opus-5-5-v1%3A0/invoke"
SEARCHED = {
    "responses": [{"type": "web_search_call", "id": "ws_1"}],
    "messages": [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
    ],
}


def after_a_search(dialect, tokens):
    reply = render.document(dialect, Reply("Found."), {}, Usage(tokens, 5))
    reply["output" if dialect == "responses" else "content"][:0] = SEARCHED[dialect]
    return reply


@pytest.mark.parametrize(
    ("dialect", "stream"), [("responses", False), ("responses", True), ("messages", False)]
)
def test_usage_summed_over_a_servers_tools_is_billed_but_is_no_size(
    serve, provider, dialect, stream
):
    proxy = serve(context_limit=8000)
    client = Conversation(dialect, proxy.url).talk(5).user("Search.")
    reply = after_a_search(dialect, 7000)
    provider.script(Raw(200, tuple(render.events(dialect, reply, {})) if stream else reply))
    client.send(stream=stream)
    client.ask("Thanks.")
    assert not provider.last.fold
    assert proxy.context.usage().total.input == 7000 + provider.last.tokens


@pytest.mark.parametrize("dialect", SEARCHED)
def test_the_library_takes_no_size_from_summed_usage(dialect):
    context = Context()
    view = context.prepare(Conversation(dialect).talk(5).user("Search.").body())
    estimate = view.tokens
    context.observe(view, after_a_search(dialect, 7000))
    assert view.tokens == estimate and context.usage().total.input == 7000


def test_the_providers_own_compaction_is_billed(serve, provider):
    proxy, reply = serve(), render.document("messages", Reply("Yes."), {}, Usage(500, 5))
    reply["usage"]["iterations"] = [
        {"type": "compaction", "input_tokens": 9000, "output_tokens": 300},
        {"type": "message", "input_tokens": 500, "output_tokens": 5},
    ]
    provider.script(Raw(200, reply))
    Conversation("messages", proxy.url).ask("Go on.")
    total = proxy.context.usage().total
    assert (total.input, total.output, proxy.context.conversation("last").tokens) == (
        9500,
        305,
        500,
    )


def test_a_write_to_the_cache_for_twelve_hours_costs_more():
    def cost(**details):
        context = Context()
        view = context.prepare({"model": "gpt-5.6", "input": "Hi."})
        written = {"cache_write_tokens": 1000, "cache_write_tokens_details": details}
        context.observe(view, {"input_tokens": 1000, "input_tokens_details": written})
        return context.usage().total.cost

    assert cost(ttl_12h_tokens=1000) == pytest.approx(2 * cost(ttl_30m_tokens=1000))


@pytest.mark.parametrize(
    "answer",
    [
        Raw(422, {"detail": [{"msg": "Field required", "input": "prompt is too long: 9 > 8"}]}),
        error("chat", 400, "1 validation error: {'input': [{'text': 'maximum context length'}]}"),
        error("chat", 400, "The request exceeds the configured limit of 5 files."),
        error(
            "chat",
            400,
            "This endpoint's maximum context length is 131072 tokens. However, you requested about "
            "912000 tokens (12000 of text input, 900000 in the output).",
        ),
    ],
    ids=["quoted", "quoted in a message", "another limit", "the reply's maximum"],
)
def test_an_error_that_only_sounds_like_an_overflow_causes_no_fold(serve, provider, answer):
    provider.default = answer
    assert Conversation("chat", serve().url).talk(40).user("On.").post().json() == answer.body
    assert len(provider.requests) == 1


CREATED = sse({"type": "response.created", "response": {}})
CODE = {"code": "context_length_exceeded", "message": "Too much."}
FAILED = sse({"type": "response.failed", "response": {"error": CODE}})


@pytest.mark.parametrize(
    "answer",
    [
        Raw(200, (CREATED, sse({"type": "error", **CODE}))),
        Raw(200, (CREATED, 0.01, FAILED), {"content-type": ""}),
        Raw(200, (json.dumps({"error": CODE}).encode(),)),
    ],
    ids=["by its code alone", "with no content type", "as plain JSON"],
)
def test_an_overflow_in_any_stream_is_cured(serve, provider, answer):
    provider.script(answer)
    assert Conversation("responses", serve().url, stream=True).talk(40).ask("On.") == "Done."
    assert provider.last.fold


def test_an_error_beside_the_usage_is_not_kept_from_the_client(serve, provider):
    chunk = sse({"error": {"message": "Broke."}, "usage": {"prompt_tokens": 9}}, named=False)
    provider.script(Raw(200, (chunk,)))
    assert Conversation("chat", serve().url, stream=True).user("Hi.").post().content == chunk


def test_an_overflow_by_a_large_reply_maximum_is_cured(serve, provider):
    text = (
        "The maximum context length is 16000 tokens. ({} in the messages, 12000 in the completion)"
    )
    provider.default = lambda r: (
        error("chat", 400, text.format(r.tokens)) if r.tokens > 4000 else "Done."
    )
    assert Conversation("chat", serve().url, max_tokens=12_000).talk(90).ask("On.") == "Done."


def strict_template(request):
    roles = [message["role"] for message in request.messages]
    if any(one == other for one, other in pairwise(roles)):
        return error("chat", 500, "Conversation roles must alternate user/assistant/user/...")
    return prose(1000, len(roles))


@pytest.mark.parametrize("image", [None, png(8, 8)], ids=["text", "blocks"])
def test_a_template_that_takes_no_two_user_messages_refuses_only_once(serve, provider, image):
    provider.default = strict_template
    client = Conversation("chat", serve(context_limit=4096).url)
    for turn in range(12):
        client.user(f"Question {turn}?", image=image if turn > 9 else None).send()
        assert text_of(provider.last.messages[-1]).endswith(f"Question {turn}?")
    assert len(provider.folds) > 2 and len(provider.requests) == 13


def test_a_history_whose_own_roles_do_not_alternate_gets_the_providers_error(serve, provider):
    provider.default = strict_template
    assert Conversation("chat", serve().url).user("One.").user("Two.").post().status_code == 500
    assert len(provider.requests) == 1


@pytest.mark.parametrize("options", [None, {"include_usage": False, "include_obfuscation": False}])
def test_usage_is_asked_for_beside_a_clients_own_stream_options(serve, provider, options):
    proxy = serve()
    client = Conversation("chat", proxy.url, stream=True, stream_options=options)
    assert b"prompt_tokens" not in client.user("Hi.").post().content
    assert provider.last.json["stream_options"] == {**(options or {}), "include_usage": True}
    assert wait_for(lambda: proxy.context.usage().total.input) == provider.last.tokens


def test_thinking_made_under_a_fold_does_not_outlive_switching_folding_off(serve, provider):
    first = serve(context_limit=8000)
    client = Conversation("messages", first.url).user("Go.").loop(provider, 25, thinking="Hm.")
    first.stop()
    client.url = serve(enabled=False).url
    client.loop(provider, 3, thinking="So.")
    assert provider.folds and not provider.last.fold and len(provider.invalid) == 1
    provider.invalid.clear()


@pytest.mark.parametrize("stream", [False, True])
def test_claude_on_bedrock_is_folded_with_a_bearer_key(serve, provider, stream):
    proxy = serve(budget=2000, summary_wait=True)
    client = Conversation("messages", anthropic_version="bedrock-2023-05-31").user("Mind the gap.")
    del client.fields["model"]
    path = BEDROCK + "-with-response-stream" * stream
    frames = render.frames(render.document("messages", Reply("Done."), {}, Usage(1234, 5)))
    provider.routes[path] = Raw(200, frames, {"content-type": render.FRAMES})
    provider.default = Reply("Done.", usage=Usage(1234, 5))
    response = http.post(proxy.url + path, json=client.work(30).body(), headers=client.headers)
    assert response.content == b"".join(frames) if stream else response.is_success
    sent = (provider.probes if stream else provider.requests)[-1].json
    assert "Mind the gap." in sent["messages"][0]["content"] and "model" not in sent
    assert provider.default_summary in json.dumps(sent["messages"])
    assert wait_for(lambda: proxy.context.conversation("last").tokens == 1234)
    assert proxy.context.usage().total.cost > 0


def test_another_makers_model_on_bedrock_is_left_alone(serve, provider):
    body = json.dumps(Conversation("messages").user("Go.").work(30).body()).encode()
    http.post(serve(budget=2000).url + "/model/amazon.nova-pro-v1:0/invoke", content=body)
    assert provider.last.raw == body
