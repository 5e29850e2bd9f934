"""The second tier: the provider says that a request is too long, and fanfold tries a shorter."""

import json

import pytest
import yaml

from support import Conversation, Gate, Raw, Reply, Usage, error, overflow, prose, render
from support.replies import sse

LIMIT = 8000


def openai(message, status=400, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def anthropic(message, status=400, kind="invalid_request_error"):
    return error("messages", status, message, kind)


def in_stream(*events):
    opening = {"type": "response.created", "response": {"id": "resp_0", "error": None}}
    return Raw(200, tuple(map(sse, [opening, *events])))


MAXIMUM = f"This model's maximum context length is {LIMIT} tokens."
NO_NUMBER = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}

# Each is a function of the tokens sent. These say where the limit is.
WITH_LIMIT = {
    "openai input cap": lambda n: openai(
        f"Input tokens exceed the configured limit of {LIMIT} tokens. "
        f"Your messages resulted in {n} tokens.",
        code="context_length_exceeded",
    ),
    "openai": lambda n: overflow("chat", n, LIMIT),
    "anthropic": lambda n: overflow("messages", n, LIMIT),
    "anthropic before 4.5": lambda n: anthropic(
        f"input length and `max_tokens` exceed context limit: {n} + 500 > {LIMIT}, decrease it"
    ),
    "gemini": lambda n: Raw(
        400,
        [
            openai(
                f"The input token count ({n}) exceeds the maximum number of tokens "
                f"allowed ({LIMIT}).",
                code=400,
            ).body
        ],
    ),
    "openrouter": lambda n: openai(f"{MAXIMUM} However, you requested about {n} tokens", code=400),
    "deepseek": lambda n: openai(
        f"{MAXIMUM} However, you requested {n + 9} tokens ({n} in the messages, 9 in the "
        "completion).",
        headers={"content-type": "application/octet-stream"},
    ),
    "vllm": lambda n: openai(f"{MAXIMUM} Your prompt contains at least {LIMIT + 1} input tokens."),
    "llama.cpp": lambda n: openai(
        "the request exceeds the available context size, try increasing it",
        type="exceed_context_size_error",
        n_prompt_tokens=n,
        n_ctx=LIMIT,
    ),
    "ollama cloud": lambda n: openai(
        f"prompt too long; exceeded max context length by {n - LIMIT} tokens", code=None
    ),
    "lm studio n_ctx": lambda n: Raw(400, {"error": f"Too long (n_keep: {n}>= n_ctx: {LIMIT})."}),
    "lm studio brackets": lambda n: Raw(400, {"error": f"n_keep ({n}) >= n_ctx ({LIMIT})"}),
    "lm studio loaded": lambda n: Raw(
        400, {"error": f"The model is loaded with context length of only {LIMIT} tokens."}
    ),
    "litellm": lambda n: openai(f"litellm.ContextWindowExceededError: {MAXIMUM}", code="400"),
    "xai": lambda n: Raw(
        400,
        {"error": f"This model's maximum prompt length is {LIMIT} but the request contains {n}."},
    ),
    "together": lambda n: openai(
        f"The input ({n} tokens) is longer than the model's context length ({LIMIT} tokens)."
    ),
    "copilot": lambda n: openai(f"prompt token count of {n} exceeds the limit of {LIMIT}"),
    "kimi": lambda n: anthropic(
        f"Your request exceeded model token limit: {LIMIT} (requested: {n})"
    ),
    "dashscope": lambda n: openai(f"Range of input length should be [1, {LIMIT}]"),
    "poolside": lambda n: openai(
        f"Input length {n} exceeds the maximum allowed input length of {LIMIT} tokens."
    ),
    "mistral": lambda n: openai(
        f"Prompt contains {n} tokens, too large for model with {LIMIT} maximum context length"
    ),
    "ds4": lambda n: openai(
        f"Prompt has {n} tokens, but the configured context size is {LIMIT:,} tokens"
    ),
    "a compatible server": lambda n: openai(
        f"Input length ({n}) exceeds model's maximum context length ({LIMIT})."
    ),
    "capitals": lambda n: anthropic(f"PROMPT IS TOO LONG: {n} TOKENS > {LIMIT} MAXIMUM"),
}
WITHOUT_LIMIT = {
    "responses": lambda n: overflow("responses", n, LIMIT),
    "bedrock nova": lambda n: Raw(400, {"message": "Input Tokens Exceeded: too many."}),
    "bedrock": lambda n: Raw(400, {"message": "Input is too long for requested model."}),
    "vertex": lambda n: anthropic("Prompt is too long", 413),
    "ollama local": lambda n: openai("the input is longer than the context length"),
    "lm studio in a 200": lambda n: Raw(200, {"error": "Context size has been exceeded."}),
    "an empty 200": lambda n: Reply(usage=Usage(0)),
    "length with no output": lambda n: Reply(stop="length", usage=Usage(LIMIT)),
    "groq": lambda n: openai("Please reduce the length of the messages or completion."),
    "minimax": lambda n: anthropic("invalid params, context window exceeds limit (2013)"),
    "z.ai": lambda n: openai("Prompt too long", code="1261"),
    "z.ai in china": lambda n: openai("Prompt exceeds max length", code="1261"),
    "lm studio": lambda n: Raw(400, {"error": "The prompt is greater than the context length"}),
    "litellm bare": lambda n: openai("ContextWindowExceededError: no room"),
}
NOT_OVERFLOW = {
    "tokens per minute": openai(
        "Request too large for gpt-5.5 on tokens per min (TPM): Limit 3000, Requested 9000.", 429
    ),
    "groq's 413": openai(
        "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000, "
        "please reduce your message size and try again.",
        413,
        code="rate_limit_exceeded",
    ),
    "a 413 with only the code": openai("Request too large", 413, code="rate_limit_exceeded"),
    "a rate limit in a 200": openai("Reduce the length of the messages", 200, type="rate_limit"),
    "gemini quota": openai("Quota exceeded, limit: 1000000", 429, code="RESOURCE_EXHAUSTED"),
    "bedrock throttling": Raw(429, {"message": "Too many tokens, please wait."}),
    "a long string": openai("string too long: maximum 1048576", code="string_above_max_length"),
    "max_tokens": anthropic("max_tokens: 999999 > 64000, the maximum allowed for this model"),
    "max_tokens on vllm": openai(f"'max_tokens' is too large: 99999. {MAXIMUM}"),
    "max_tokens on deepseek": openai(f"{MAXIMUM} (5 in the messages, 9000 in the completion)"),
    "output spent on hidden reasoning": Raw(
        200,
        {
            "choices": [{"finish_reason": "length", "message": {"role": "assistant"}}],
            "usage": {"prompt_tokens": 12_000, "completion_tokens": 0, "total_tokens": 12_500},
        },
    ),
    "a server error": openai(MAXIMUM, 500),
    "a bad key": openai("Incorrect API key provided.", 401),
}


@pytest.fixture
def unaware(serve, provider):
    """`unaware(dialect)` is a conversation through a proxy that believes in a large window."""
    return lambda dialect, **settings: Conversation(dialect, serve(**settings).url)


def refuse_above(provider, shape):
    provider.default = lambda r: shape(r.tokens) if r.tokens > LIMIT else "Done."


def refused(provider):
    return [request for request in provider.requests if request.tokens > LIMIT]


@pytest.mark.parametrize("shape", WITH_LIMIT)
def test_a_stated_limit_is_met_at_once_and_remembered(unaware, provider, shape):
    refuse_above(provider, WITH_LIMIT[shape])
    client = unaware("chat")
    other = client.fork()
    assert client.talk(100).ask("Go on.") == "Done."
    assert other.user("Another.").work(16).send() == "Done." and not provider.last.fold
    assert other.user("More.").work(20).send() == "Done."
    assert len(refused(provider)) == 1


@pytest.mark.parametrize("shape", WITHOUT_LIMIT)
def test_an_overflow_without_numbers_is_cured(unaware, provider, shape):
    refuse_above(provider, WITHOUT_LIMIT[shape])
    assert unaware("chat").talk(40).ask("Go on.") == "Done."
    assert provider.last.fold and len(provider.requests) <= 4


@pytest.mark.parametrize("stream", [False, True])
def test_an_unknown_window_costs_few_overflows_and_is_still_used(
    unaware, provider, dialect, stream
):
    provider.window = LIMIT
    client = unaware(dialect)
    client.fields["stream"] = stream
    client.user("Go.").loop(provider, 70, thinking="Hm.")
    assert len(provider.overflows) == 1
    assert max(request.tokens for request in provider.requests[-30:]) > 5500


@pytest.mark.parametrize(
    "name", ["anthropic", "bedrock", "deepseek", "ollama", "openai", "openrouter"]
)
def test_recorded_overflows_are_recognised(unaware, provider, shared, name):
    provider.script(recorded(shared, f"overflow-{name}"))
    assert unaware("chat").talk(40).ask("Go on.") == "Done."
    assert provider.last.fold and len(provider.requests) == 2


def test_a_recorded_rate_limit_is_no_overflow(unaware, provider, shared):
    provider.script(limited := recorded(shared, "ratelimit-gemini"))
    assert unaware("chat").talk(40).user("Go on.").post().content == limited.body
    assert len(provider.requests) == 1


def recorded(shared, name):
    cassette = yaml.safe_load((shared / f"corpus/native/{name}.yaml").read_text())
    response = cassette["http_interactions"][0]["response"]
    kind = {"content-type": response["headers"]["Content-Type"]}
    return Raw(response["status"]["code"], response["body"]["string"].encode(), kind)


@pytest.mark.parametrize("name", NOT_OVERFLOW)
def test_other_errors_reach_the_client_and_teach_nothing(unaware, provider, name):
    provider.script(answer := NOT_OVERFLOW[name])
    client = unaware("chat").talk(40).user("Go on.")
    response = client.post()
    assert (response.status_code, response.json()) == (answer.status, answer.body)
    client.send()
    assert len(provider.requests) == 2 and not provider.folds


def test_a_reply_that_quotes_an_overflow_error_is_just_a_reply(unaware, provider, dialect):
    quoted = json.dumps(overflow("chat", 9000, LIMIT).body)
    provider.default = quoted
    client = unaware(dialect).talk(40)
    assert client.ask("Quote it.") == client.ask("Again.", stream=True) == quoted
    assert len(provider.requests) == 2 and not provider.folds


@pytest.mark.parametrize(
    "event",
    [
        {"type": "response.failed", "response": {"error": NO_NUMBER, "usage": None}},
        {"type": "error", **NO_NUMBER},
        {"type": "error", "error": NO_NUMBER},
    ],
)
def test_an_overflow_inside_a_stream_is_unseen_by_the_client(unaware, provider, event):
    provider.script(in_stream(event))
    response = unaware("responses").talk(40).user("Go on.").post(stream=True)
    kinds = [event["type"] for event in render.parse_events(response.text)]
    assert kinds.count("response.created") == 1 and kinds[-1] == "response.completed"
    assert provider.last.fold


def test_an_overflow_inside_a_chat_stream_is_cured(unaware, provider):
    chunk = sse({"error": {"message": "Context size has been exceeded."}}, named=False)
    provider.script(Raw(200, (b": processing\n\n", 0.01, chunk)))
    assert unaware("chat").talk(40).ask("Go on.", stream=True) == "Done."


def test_an_overflow_after_output_has_begun_is_passed_on(unaware, provider):
    output = {"type": "response.output_text.delta", "delta": "Hel"}
    *before, failure = in_stream(output, {"type": "error", **NO_NUMBER}).body
    provider.script(Raw(200, (*before, gate := Gate(), failure)))
    client = unaware("responses").talk(40).user("Go on.")
    with client.stream() as response:
        lines = response.iter_lines()
        assert any("Hel" in line for line in lines)
        gate.set()
        assert any("context_length_exceeded" in line for line in lines)
    assert len(provider.requests) == 1
    client.send()
    assert provider.last.fold


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_stopped_by_the_window_makes_the_next_request_fold(unaware, provider, stream):
    provider.script(Reply("I was about to", stop="model_context_window_exceeded"))
    client = unaware("messages").talk(40)
    client.ask("Go on.", stream=stream)
    client.ask("You were cut off.")
    assert provider.last.fold


def test_too_many_bytes_cause_a_fold_but_teach_no_window(unaware, provider):
    provider.script(anthropic("Request exceeds the maximum size", 413, "request_too_large"))
    client = unaware("messages")
    other = client.fork()
    client.talk(40).ask("Go on.")
    assert provider.last.fold
    other.user("Another.").work(80).send()
    assert not provider.last.fold


def test_retries_are_bounded_and_each_is_smaller(unaware, provider, dialect):
    provider.default = overflow("responses", 0, 0)
    response = unaware(dialect).talk(100).user("Go on.").post()
    assert (response.status_code, response.json()) == (400, provider.default.body)
    sizes = [request.tokens for request in provider.requests]
    assert 2 <= len(sizes) <= 6 and sizes == sorted(set(sizes), reverse=True)


def test_an_error_in_unknown_wording_is_never_retried_as_it_was(unaware, provider, dialect):
    provider.default = openai("Zu viele Zeichen.")
    response = unaware(dialect).talk(40).user("Go on.").post()
    assert (response.status_code, response.json()) == (400, provider.default.body)
    assert len({request.raw for request in provider.requests}) == len(provider.requests)


def test_a_learned_limit_belongs_to_one_owner_and_model_and_outlives_a_restart(unaware, provider):
    provider.script(overflow("chat", 12_000, LIMIT))
    unaware("chat").talk(40).ask("Go on.")
    client = unaware("chat").user("Another.").work(40)
    client.fork().send(model="gpt-5.4")
    assert not provider.last.fold
    stranger = client.fork()
    stranger.headers["x-fanfold-owner"] = "someone else"
    stranger.send()
    assert not provider.last.fold
    client.send()
    assert provider.last.fold


def test_one_oversized_message_does_not_shrink_the_window_for_good(unaware, provider):
    provider.window = LIMIT
    client = unaware("responses")
    client.fork().ask("Hello.")
    assert client.fork().user(prose(12_000)).post().status_code == 400
    client.user("Go.").loop(provider, 15)
    assert not provider.folds


def test_disabled_means_no_fold_even_on_overflow(connect, provider, dialect):
    client = connect(dialect, enabled=False).talk(40).user("Go on.")
    assert client.post().status_code == 400
    assert [request.json for request in provider.requests] == [client.body()]
    assert not provider.summaries


def test_a_threshold_of_zero_folds_only_at_the_limit(connect, provider, dialect):
    connect(dialect, threshold=0, budget=2000).user("Go.").loop(provider, 35)
    assert provider.folds
    assert max(request.tokens for request in provider.requests if not request.fold) > 7000


@pytest.fixture(params=["own count", "provider's error"])
def at_the_limit(request, connect, dialect):
    """A conversation whose next request is over the window, under a given strategy."""
    known = {} if request.param == "own count" else {"context_limit": 100_000}

    def start(strategy):
        client = connect(dialect, strategy=strategy, **known)
        return client.user("My name is ZEBULON.").assistant("Hello.").talk(35)

    return start


def test_summarize_keeps_the_users_words(at_the_limit, provider):
    at_the_limit("summarize").ask("Go on.")
    assert "ZEBULON" in provider.last.fold


def test_truncate_drops_the_oldest_whole_exchanges(at_the_limit, provider):
    client = at_the_limit("truncate")
    client.ask("Go on.")
    kept = provider.last.messages[bool(provider.last.fold) :]
    assert len(kept) > 6 and kept == client.history[-len(kept) - 1 : -1]
    assert kept[0]["role"] == "user" and "ZEBULON" not in provider.last.text


def test_clear_keeps_the_instructions_and_the_current_request(at_the_limit, provider):
    client = at_the_limit("clear")
    client.ask("Go on.")
    assert provider.last.messages[bool(provider.last.fold) :] == [client.history[-2]]
    assert client.system in provider.last.text and provider.last.tokens < 250


@pytest.mark.parametrize("strategy", ["truncate", "clear"])
def test_what_was_dropped_stays_out_of_later_folds(at_the_limit, provider, strategy):
    at_the_limit(strategy).user("Port the parser.").loop(provider, 45)
    accepted = [request for request in provider.requests if request.status == 200]
    assert len(provider.folds) >= 2
    assert all("Port the parser." in r.text and "ZEBULON" not in r.text for r in accepted)


@pytest.mark.parametrize("strategy", ["truncate", "clear"])
def test_the_request_survives_a_drop_in_the_middle_of_its_tool_loop(
    at_the_limit, provider, strategy
):
    at_the_limit(strategy).user("Port the parser.").work(40).send()
    assert {"role": "user", "content": "Port the parser."} in provider.last.messages
