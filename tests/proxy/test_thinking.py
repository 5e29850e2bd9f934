"""Signed thinking and reasoning items. The provider refuses any that is stale or edited."""

import pytest

from support import Call, Reply, error, prose, rules, wire
from support.wire import objects


def thinking_in(entries):
    return [found for found in objects(entries) if found.get("type") in ("thinking", "reasoning")]


def test_thinking_made_under_a_fold_is_forwarded_exactly(client, provider):
    client.talk(30)
    provider.script(Reply("Yes.", thinking=prose(900)))
    client.ask("Think hard.")
    client.ask("Sure?")
    assert provider.last.fold
    assert provider.last.messages[-3:-1] == client.history[-4:-2]
    assert prose(900) in provider.last.text


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-opus-5-5"])
def test_stale_thinking_is_left_out_whole_and_stays_out(connect, provider, model):
    client = connect("messages")
    client.fields["model"] = model
    client.user("Go.").loop(provider, 50, thinking="Let me see.")
    assert len(provider.folds) >= 2 and len(provider.requests) == 50
    for fold in provider.folds:
        under = [request for request in provider.requests if request.fold == fold]
        assert [len(thinking_in(r.entries)) for r in under] == list(range(len(under)))


def test_thinking_is_kept_where_the_model_has_no_prefix_check(connect, provider):
    client = connect("messages")
    client.fields["model"] = "claude-sonnet-4-5"
    client.user("Go.").loop(provider, 30, thinking="Let me see.")
    first = next(request for request in provider.requests if request.fold)
    assert thinking_in(first.entries)
    assert all(entry in client.history for entry in first.kept)


@pytest.mark.parametrize("model", ["deepseek-v4-pro", "kimi-for-coding"])
@pytest.mark.parametrize("dialect", ["messages", "chat"])
def test_thinking_is_kept_where_a_tool_call_needs_it(connect, provider, model, dialect):
    client = connect(dialect)
    client.fields |= {"model": model, "thinking": {"type": "adaptive"}}
    client.user("Go.").loop(provider, 50, thinking="Let me see.")
    assert len(provider.folds) >= 2 and len(provider.requests) == 50


def test_a_claude_under_another_name_costs_one_refusal(connect, provider):
    client = connect("messages")
    client.fields["model"] = "some-new-model"
    client.user("Go.").loop(provider, 60, thinking="Let me see.")
    assert len(provider.folds) >= 3 and provider.invalid == [rules.UNBOUND]
    provider.invalid.clear()


@pytest.mark.parametrize("restart", [False, True])
def test_a_stored_fold_gets_its_thinking_back_when_that_is_refused(connect, provider, restart):
    client = connect("messages")
    client.fields["thinking"] = {"type": "adaptive"}
    client.user("Go.")
    while not provider.folds:
        client.loop(provider, 1, thinking="Hm.")
    assert not thinking_in(provider.last.entries)
    if restart:
        client.url = connect("messages").url
    client.fields["model"] = "deepseek-v4-pro"
    client.loop(provider, 30, thinking="Hm.")
    assert provider.invalid == [rules.PASS_BACK] and len(provider.folds) >= 2
    provider.invalid.clear()


def test_another_model_under_claudes_name_costs_one_refusal(connect, provider):
    kimi = "thinking is enabled but reasoning_content is missing in assistant tool call message"

    def answer(request):
        try:
            rules.require_thinking(request.json)
        except wire.Invalid:
            return error("messages", 400, kimi)
        return Reply(calls=[Call("read", {"path": "a"})], thinking="Hm.")

    provider.strict, provider.default = False, answer
    client = connect("messages").user("Go.")
    for step in range(60):
        client.send(thinking={"type": "adaptive"})
        client.results(prose(300, step))
    assert len(provider.folds) >= 3 and len(provider.requests) == 61


def test_claude_under_another_name_costs_one_refusal(connect, provider):
    client = connect("messages")
    client.fields["model"] = "my-deployment"
    client.user("Go.").loop(provider, 50, thinking="Let me see.")
    assert len(provider.folds) >= 2 and len(provider.requests) == 51
    (refusal,) = provider.invalid
    assert rules.UNBOUND in refusal
    provider.invalid.clear()


def test_a_cut_inside_an_open_turn_of_200_calls(client, provider):
    client.user("Go.").tool("read", {"path": "a"}, "text", thinking="A long plan.").work(200, 40)
    assert client.send() == "Done."
    assert provider.last.fold and len(provider.requests) == 1


def test_a_message_of_thinking_alone_is_dropped_not_emptied(connect, provider):
    client = connect("messages").talk(30).user("Think.").assistant(thinking="Only thought.")
    client.ask("Well?")
    assert provider.last.fold and not thinking_in(provider.last.entries)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_reasoning_stays_with_its_turn(client, provider):
    client.user("Go.").loop(provider, 45, thinking="Let me see.")
    assert len(provider.folds) >= 2
    assert all(entry in client.history for r in provider.requests[-9:] for entry in r.kept)


def test_gemini_signatures_stay_on_their_calls(connect, provider):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln" * 4000}}}
    client = connect("chat").user("Go.").work(30)
    client.assistant(calls=[Call("read", {"path": "a"}, extra=signed)]).results("text").send()
    assert provider.last.fold and provider.last.messages[-2:] == client.history[-3:-1]


@pytest.mark.parametrize(
    "carried",
    [
        {"reasoning_details": [{"format": "anthropic-claude-v1", "signature": "SIGNED"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}]},
    ],
)
def test_claudes_thinking_is_stale_behind_a_chat_gateway_too(connect, provider, carried):
    client = connect("chat").talk(30).user("Think.")
    client.fields["model"] = "anthropic/claude-opus-5.5"
    turn = {"role": "assistant", "content": "Thought.", **carried}
    client.add(turn).ask("Well?")
    assert provider.last.fold and b"SIGNED" not in provider.last.raw
    client.user("Again.").add(turn).ask("Well?")
    assert provider.last.messages[-2] == turn


@pytest.mark.parametrize("folded", [False, True])
def test_a_binding_error_is_cured_once_and_for_good(connect, provider, logged, folded):
    client = connect("messages").talk(30 if folded else 1).user("Go.")
    client.loop(provider, 2, thinking="Hm.")
    client.system = "The instructions have changed."
    provider.script(Reply("Cured.", thinking="Fresh."))
    assert client.send() == "Cured."
    assert not thinking_in(provider.last.entries)
    assert provider.invalid in ([], [rules.UNBOUND]) and logged("thinking")
    provider.invalid.clear()
    client.ask("Again.")
    assert [block["thinking"] for block in thinking_in(provider.last.entries)] == ["Fresh."]


def test_a_binding_error_that_persists_reaches_the_client(connect, provider):
    client = connect("messages").user("Go.").loop(provider, 1, thinking="Hm.")
    provider.default = error("messages", 400, rules.UNBOUND)
    response = client.post()
    assert response.json() == provider.default.body and len(provider.requests) == 3


def test_a_lost_fold_record_is_made_afresh(connect, provider):
    client = connect("messages").user("Go.").loop(provider, 25, thinking="Hm.")
    assert provider.last.fold and thinking_in(provider.last.entries)
    client.url = connect("messages", archive=None).url
    client.loop(provider, 2, thinking="Hm.")
    assert provider.last.fold and len(provider.requests) == 27


def test_a_rewind_to_the_middle_of_a_fold_keeps_valid_thinking(connect, provider):
    client = connect("messages").user("Go.").loop(provider, 45, thinking="Hm.")
    for length in range(len(client.history) - 2, 2, -8):
        client.fork(length).ask("Try another way.")
