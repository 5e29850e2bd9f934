"""The scripted provider is only worth something if it refuses what real ones refuse."""

import pytest

from support import Call, Conversation, Gate, Reply, count, prose, rules, wait_for
from support.conversation import http


def refusal(provider, conversation):
    assert conversation.post().status_code == 400
    return provider.invalid.pop()


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_with_thinking_is_accepted(provider, dialect, stream):
    client = Conversation(dialect, provider.url, stream=stream, cache=True).user("Go.")
    client.loop(provider, 3, thinking="Let me look.")
    assert client.send() == "Done."
    assert provider.last.extends(provider.requests[0])
    assert 900 < provider.last.tokens < 1200


def test_half_a_pair_is_refused(provider, dialect):
    client = Conversation(dialect, provider.url).user("Go.").work(1).assistant("Well.").user("On.")
    for half, reason in ((1, "without its call"), (2, "calls without")):
        broken = client.fork()
        del broken.history[half]
        assert reason in refusal(provider, broken)


def test_thinking_is_bound_to_its_prefix_and_chained(provider):
    client = Conversation("messages", provider.url).user("Go.").loop(provider, 3, thinking="Hm.")
    edited, no_middle, no_oldest = client.fork(), client.fork(), client.fork()
    edited.history[0]["content"] = "Stop."
    del no_middle.history[3]["content"][0]
    del no_oldest.history[1]["content"][0]
    assert refusal(provider, edited) == refusal(provider, no_middle) == rules.UNBOUND
    assert no_oldest.send() == edited.send(model="claude-sonnet-4-5") == "Done."


def test_reasoning_and_its_followers_need_each_other(provider):
    client = Conversation("responses", provider.url).user("Go.")
    client.assistant("Yes.", thinking="Hm.").user("On.")
    for half in (1, 2):
        broken = client.fork()
        del broken.history[half]
        assert "reasoning item" in refusal(provider, broken)


def test_messages_refuses_misplaced_system_text_blank_blocks_and_a_fifth_marker(provider):
    start = Conversation("messages", provider.url).user("Go.")
    system = {"role": "system", "content": "Be brief."}
    marked = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
    assert start.fork().add(system).send() == "Done."
    assert "system message" in refusal(provider, start.fork().add(system).user("On."))
    assert "blank" in refusal(provider, start.fork().user(" "))
    assert "at most 4" in refusal(provider, start.fork().user([marked] * 5))


def test_a_prompt_over_the_window_is_refused(provider, dialect):
    provider.window = 1000
    assert count(prose(1200)) in range(1195, 1205)
    assert Conversation(dialect, provider.url).user(prose(1200)).post().status_code == 400
    assert provider.overflows == provider.requests


def test_summaries_and_probes_are_kept_apart(provider, dialect):
    provider.script(Reply(calls=[Call("read")]))
    provider.script_summary("So far, so good.")
    client = Conversation(dialect, provider.url)
    client.headers["x-fanfold-purpose"] = "summary"
    assert client.ask("Sum up.") == "So far, so good."
    assert http.get(provider.url + "/props").status_code == 404
    assert (len(provider.requests), len(provider.summaries), len(provider.probes)) == (0, 1, 1)


def test_a_paused_stream_notices_the_caller_leave(provider):
    provider.script(Reply("Hello there.", pause=Gate()))
    body = Conversation("chat", stream=True).user("Hi.").body()
    with http.stream("POST", provider.url + "/v1/chat/completions", json=body) as response:
        assert any("Hello" in line for line in response.iter_lines())
    wait_for(provider.last.abandoned.is_set)
