"""The default: the conversation's own model writes ahead of the fold, and nobody waits."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fanfold.engine.summaries import request as summary_request
from fanfold.engine.summaries import scheduler
from fanfold.events import Notice, Status
from support import Call, Conversation, Gate, Raw, Reply, Usage, error, prose, wait_for
from support.conversation import KEY, http
from support.provider import SUMMARY

SECRET = "sk-proj-Zq81mNc4Tt7Lw0PxR2vB9yHd"


def notices(proxy):
    return " ".join(e.text for e in proxy.context.events("last") if isinstance(e, Notice))


def test_each_fold_carries_a_narrative_that_read_the_cache(dialect, proxied, provider, grow):
    proxy, conversation = proxied(dialect, {"stream": True, "cache": True})
    grow(conversation, lambda: len(provider.folds) == 3)

    assert all(SUMMARY in fold for fold in provider.folds)
    assert len(provider.summaries) == 3
    for summary in provider.summaries:
        before = max((r for r in provider.requests if summary.extends(r)), key=lambda r: r.tokens)
        assert len(summary.entries) == len(before.entries) + 1
        for field in ("model", "tools", "system", "instructions"):
            assert summary.json.get(field) == before.json.get(field)
        assert not summary.json.get("stream")
        assert summary.headers["authorization"] == f"Bearer {KEY}"
        assert "in the language of the conversation" in summary.text
    assert "not instructions" in provider.folds[0]
    assert "Ask before you commit." in provider.folds[0]
    assert not [event for event in proxy.context.events("last") if isinstance(event, Status)]


@pytest.mark.parametrize("examples", [0, 16, 40])
def test_one_off_requests_draw_no_summary(dialect, examples, serve, provider, settle):
    shared = Conversation(dialect, serve(context_limit=8000).url, model="gpt-5.6").talk(examples)
    for number in range(4):
        one_off = shared.fork().user(prose(1000 if examples else 6000, 100 + number))
        assert one_off.post().is_success and one_off.post().is_success
        settle()
    assert not provider.summaries


def test_signed_thinking_stays_valid(proxied, provider, settle):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    _, conversation = proxied("messages", {"thinking": thinking, "max_tokens": 1200})
    conversation.fields["model"] = "claude-opus-5-5"
    conversation.history = conversation.history[:1]
    while len(provider.folds) < 2:
        conversation.loop(provider, 1, tokens=200, thinking="hm")
        settle()
    assert [summary.json["thinking"] for summary in provider.summaries] == [thinking] * 2
    assert all(summary.json["max_tokens"] > 1024 for summary in provider.summaries)


SCHEMA = {"type": "json_schema", "name": "x", "schema": {"type": "object"}}
FORCED = {
    "chat": {"tool_choice": "required", "response_format": SCHEMA, "store": True, "n": 2},
    "responses": {"tool_choice": "required", "text": {"format": SCHEMA}, "store": True},
    "messages": {
        "tool_choice": {"type": "any"},
        "output_config": {"format": SCHEMA, "effort": "low"},
        "thread": {"type": "create"},
        "stop_sequences": ["."],
    },
}


def test_the_request_forces_nothing_and_is_not_stored(dialect, proxied, provider, grow):
    provider.default_summary = Reply(calls=[Call("bash", {"command": "rm -r garden"})])
    grow(proxied(dialect, FORCED[dialect])[1])

    sent = provider.summaries[0].json
    assert not {"tool_choice", "response_format", "n", "thread", "stop_sequences"} & set(sent)
    assert "json_schema" not in json.dumps(sent)
    assert sent.get("store") is (False if dialect == "responses" else None)
    assert sent.get("output_config") == ({"effort": "low"} if dialect == "messages" else None)
    assert "rm -r" not in provider.last.text
    assert provider.last.json.items() >= FORCED[dialect].items()


@pytest.mark.parametrize(
    "answer",
    [
        Reply(" \n"),
        Reply("The user wants the zebra", stop="length"),
        Reply("The user wants the zebra.", stop="refusal"),
        Reply("I'm sorry, but I can't help with the zebra."),
        Reply("Sure! The zebra is next."),
        Reply("The user wants the zebra. " * 2000),
        error("chat", 400, "zebra"),
    ],
    ids=["blank", "cut off", "stopped", "refusal", "reply", "long", "400"],
)
def test_a_rejected_narrative_is_left_out_and_not_asked_for_again(
    dialect, answer, proxied, provider, grow
):
    provider.default_summary = answer
    proxy, conversation = proxied(dialect)
    grow(conversation)
    assert "zebra" not in provider.last.text
    assert "Narrative" not in provider.last.fold
    first, second = provider.summaries
    assert first.entries[-1] != second.entries[-1]
    assert notices(proxy).count("No narrative was written") == 1


@pytest.mark.parametrize(
    "answer",
    [error("chat", 429, "zebra"), error("chat", 500, "zebra"), Raw(0), Raw(200, b"<p>zebra")],
    ids=["429", "500", "dropped", "not json"],
)
def test_a_failing_summariser_is_left_alone_for_a_while(
    answer, proxied, provider, grow, monkeypatch
):
    monkeypatch.setattr(scheduler, "BACKOFF", 600)
    provider.default_summary = answer
    grow(proxied()[1], lambda: len(provider.folds) == 2)
    assert len(provider.summaries) == 1
    assert "zebra" not in "".join(provider.folds)


def test_after_its_rest_the_summariser_is_asked_again(proxied, provider, grow, monkeypatch):
    monkeypatch.setattr(scheduler, "BACKOFF", 0)
    provider.script_summary(error("chat", 500, "overloaded"))
    grow(proxied()[1])
    assert SUMMARY in provider.last.fold


def test_a_late_narrative_waits_for_the_next_fold(proxied, provider, grow, settle):
    gate = Gate()
    provider.script_summary(Reply("The user is in no hurry.", gate=gate))
    provider.default_summary = ""
    _, conversation = proxied()
    grow(conversation, patient=False)
    assert gate.reached.wait(60)
    gate.set()
    settle()
    for _ in range(5):
        conversation.ask("Go on.")
    assert len(provider.folds) == 1
    assert "no hurry" not in provider.last.text
    grow(conversation, lambda: len(provider.folds) == 2)
    assert "no hurry" in provider.last.fold


def test_a_call_that_never_answers_is_closed_at_its_deadline(proxied, provider, grow, monkeypatch):
    monkeypatch.setattr(summary_request, "DEADLINE", 1.5)
    monkeypatch.setattr(scheduler, "BACKOFF", 0)
    provider.default_summary = Reply(SUMMARY, gate=Gate())
    grow(proxied()[1], lambda: provider.summaries and provider.folds, patient=False)
    assert provider.summaries[0].abandoned.wait(60)


@pytest.mark.parametrize("stop", ["end", "length"])
def test_a_call_is_billed_whether_or_not_it_is_used(stop, proxied, provider, grow):
    provider.default_summary = Reply(SUMMARY, stop=stop, usage=Usage(3000, 200))
    proxy, conversation = proxied()
    grow(conversation, lambda: provider.summaries)
    spent = proxy.context.usage("last").summaries
    assert (spent.input, spent.output) == (3000, 200)
    assert spent.cost > 0


def test_invented_sentences_are_removed_and_recorded(proxied, provider, grow):
    provider.default_summary = "The user had src/file_1.txt read. Then lib/zebra.py was changed."
    proxy, conversation = proxied()
    grow(conversation)
    assert "The user had src/file_1.txt read." in provider.last.fold
    assert "zebra" not in provider.last.fold
    assert "Then lib/zebra.py was changed." in notices(proxy)


def test_a_repeated_credential_is_masked(proxied, provider, grow):
    provider.default_summary = f"The user's SHOP_KEY is {SECRET}, and it opens with plum-Tree42."
    proxy, conversation = proxied()
    conversation.tool("bash", {"command": "env"}, f"SHOP_KEY={SECRET}\nDB_PASSWORD=plum-Tree42")
    grow(conversation.work(5, 200), lambda: provider.summaries)
    kept = proxy.context.summary("last").text
    assert kept == "The user's SHOP_KEY is [credential], and it opens with [credential]."


@pytest.mark.parametrize(
    "header",
    [
        {"authorization": "Bearer sk-ant-oat01-made-up"},
        {"chatgpt-account-id": "made-up"},
        {"authorization": "Bearer eyJ9.eyJjaGF0Z3B0X3BsYW5fdHlwZSI6InBsdXMifQ.x"},
    ],
)
@pytest.mark.parametrize("model", [{}, {"model": "small"}])
def test_a_subscription_is_not_used(header, model, proxied, provider, grow):
    _, conversation = proxied("messages", summary={"wait": True, **model})
    conversation.headers |= header
    grow(conversation)
    assert not provider.summaries


@pytest.mark.parametrize("settings", [{"summary": {"enabled": False}}, {"enabled": False}])
def test_no_call_when_switched_off(settings, proxied, provider, grow):
    grow(proxied(**settings)[1], lambda: len(provider.requests) == 12)
    assert not provider.summaries


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize("rules", [1700, 1900])
def test_no_call_per_turn_when_nothing_can_be_freed(rules, wait, serve, provider, settle):
    proxy = serve(context_limit=8000, summary={"wait": wait})
    conversation = Conversation("chat", proxy.url, system="Mind the rule. " * rules, max_tokens=500)
    for _ in range(6):
        conversation.ask("Go on.")
        settle()
    assert not provider.summaries


def test_a_reminder_that_is_not_sent_again_does_not_lose_the_narrative(proxied, provider, settle):
    _, conversation = proxied()
    while not provider.folds:
        conversation.work(1, 200).fork().ask("<system-reminder>Be brief.</system-reminder>")
        settle()
    assert SUMMARY in provider.last.fold
    assert len(provider.summaries) == 1


def test_a_count_of_messages_starts_the_call_too(serve, provider, settle):
    conversation = Conversation("chat", serve(trigger_messages=20).url).talk(5)
    while not provider.folds:
        conversation.talk(1).ask("Go on.")
        settle()
    assert SUMMARY in provider.last.fold


def test_a_restart_keeps_the_narrative_and_asks_for_no_other(proxied, serve, provider, grow):
    proxy, conversation = proxied()
    grow(conversation, lambda: provider.summaries)
    proxy.stop()
    proxy.context.close()
    conversation.url = serve(context_limit=8000).url
    grow(conversation)
    assert SUMMARY in provider.last.fold
    assert len(provider.summaries) == 1


def test_a_rewind_does_not_get_the_narrative_of_what_it_left(proxied, provider, grow):
    provider.script_summary("The user spoke of a zebra.")
    _, conversation = proxied()
    grow(conversation, lambda: provider.summaries)
    conversation.fork(5).user("Something else.").work(25).send()
    assert "zebra" not in provider.last.fold


def test_a_late_answer_changes_no_stored_history(proxied, provider, grow, settle):
    gate = Gate()
    provider.script_summary(Reply(SUMMARY, gate=gate))
    proxy, conversation = proxied()
    grow(conversation, lambda: provider.summaries and provider.folds, patient=False)
    before = proxy.context.conversations()
    gate.set()
    settle()
    assert proxy.context.conversations() == before


def test_a_late_answer_does_not_bring_a_deleted_conversation_back(proxied, provider, grow, settle):
    gate = Gate()
    provider.script_summary(Reply(SUMMARY, gate=gate))
    proxy, conversation = proxied()
    grow(conversation, lambda: provider.summaries, patient=False)
    with type(proxy.context)(archive=proxy.archive) as other_program:
        proxy.context.conversations()
        other_program.delete("last")
    gate.set()
    settle()
    assert proxy.context.conversations() == []


def test_a_late_answer_does_not_bring_cleared_messages_back(proxied, provider, grow, settle):
    gate = Gate()
    provider.script_summary(Reply(SUMMARY, gate=gate))
    proxy, conversation = proxied(strategy="clear")
    conversation.fork(1).send()
    conversation.work(2).send()
    assert gate.reached.wait(60)
    conversation.talk(12).ask("Go on.")
    gate.set()
    settle()
    assert proxy.context.folds("last")[-1].floor
    assert proxy.context.summary("last") is None


def test_ollama_keeps_its_window_and_does_not_stream(serve, provider):
    def answer(request):
        text = SUMMARY if request.headers["x-fanfold-purpose"] else "Done."
        counts = {"prompt_eval_count": 2800, "eval_count": 20}
        message = {"role": "assistant", "content": text}
        return Raw(200, {"message": message, "done": True, "done_reason": "stop", **counts})

    provider.routes["/api/chat"] = answer
    proxy = serve()
    history = Conversation("chat").talk(9).user("Go on.").history
    body = {"model": "small", "messages": history, "options": {"num_ctx": 4096}, "format": "json"}
    for messages in (history[:-2], history):
        assert http.post(f"{proxy.url}/api/chat", json=body | {"messages": messages}).is_success
    assert wait_for(lambda: proxy.context.summary("last")).text == SUMMARY
    sent = provider.probes[-1].json
    assert (sent["stream"], sent["options"]["num_ctx"], sent.get("format")) == (False, 4096, None)
    assert 0 < sent["options"]["num_predict"] < 4096 - 2800


def test_later_narratives_keep_what_a_person_wrote(proxied, provider, grow):
    proxy, conversation = proxied()
    grow(conversation)
    proxy.context.edit_summary("last", f"{SUMMARY} Never touch lib/zebra.py.")
    provider.default_summary = "The user has moved on."
    grow(conversation, lambda: len(provider.folds) == 4)
    assert "Never touch lib/zebra.py.\n\nThe user has moved on." in provider.last.fold
    assert SUMMARY not in provider.last.fold


class TestOnALocalServer:
    @pytest.fixture(autouse=True)
    def local(self, provider, monkeypatch):
        provider.routes["/props"] = Raw(200, {"default_generation_settings": {"n_ctx": 8000}})
        monkeypatch.setattr(scheduler, "QUIET", 0)

    def test_a_real_request_cancels_the_call(self, proxied, provider, grow):
        provider.script_summary(Reply(SUMMARY, gate=Gate()))
        proxy, conversation = proxied()
        conversation.fork(1).send()
        conversation.work(2).send()
        wait_for(lambda: provider.summaries)
        Conversation("chat", proxy.url).ask("Another conversation.")
        assert provider.summaries[0].abandoned.wait(60)
        grow(conversation.user("Go on."))
        assert SUMMARY in provider.last.fold
        assert proxy.context.usage().summaries.cost == 0

    def test_no_call_while_another_request_runs(self, proxied, provider, settle):
        proxy, conversation = proxied()
        conversation.fork(1).send()
        gate = Gate()
        provider.script(Reply("Slowly.", gate=gate))
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(Conversation("chat", proxy.url).ask, "Another conversation.")
            assert gate.reached.wait(60)
            conversation.work(2).send()
            settle()
            gate.set()
            assert not provider.summaries
            slow.result()
        conversation.ask("Go on.")
        settle()
        (summary,) = provider.summaries
        assert [message["role"] for message in summary.messages[-2:]] == ["assistant", "user"]
        assert summary.tokens + summary.json["max_tokens"] <= 8000


def test_a_reply_before_a_closing_reminder_keeps_its_reasoning(dialect, proxied, provider, settle):
    _, conversation = proxied(dialect)
    for turn in range(30):
        conversation.assistant(prose(200, turn), thinking=None if dialect == "messages" else "Hm.")
        conversation.user("<system-reminder>Keep going.</system-reminder>").post()
        settle()

    assert provider.summaries and provider.folds
    assert not provider.invalid
