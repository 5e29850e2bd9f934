"""Folds that wait for their narrative: the statuses, the failures and the presets."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from fanfold import Context
from fanfold.events import Compacted, Notice, Summarized, Summarizing
from fanfold.folding.plain import PlainWriter
from fanfold.folding.types import FoldSpec, Narrative
from fanfold.items import Item
from fanfold.summary_status import current_status
from support import Conversation, Gate, Reply, error, prose, wait_for
from support.provider import SUMMARY

WAIT = {"wait": True}
TWO_HUNDRED_WORDS = " ".join(["The user and the assistant went over the garden notes."] * 20)


def told(context):
    return [str(event) for event in context.events("last") if not isinstance(event, Compacted)]


def status(context):
    return current_status(context.events("last")) if context.conversations() else None


def test_the_statuses_follow_the_wait(dialect, proxied, provider):
    summary, reply = Gate(), Gate()
    provider.script_summary(Reply(SUMMARY, gate=summary))
    provider.script(Reply("Done.", gate=reply))
    proxy, conversation = proxied(dialect, {"cache": True}, summary=WAIT)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(conversation.work(7).send)
        assert summary.reached.wait(60)
        assert isinstance(status(proxy.context), Summarizing)
        summary.set()
        assert reply.reached.wait(60)
        assert isinstance(status(proxy.context), Summarized)
        reply.set()
        sent.result()
    assert status(proxy.context) is None
    assert told(proxy.context) == ["Context summarizing…", "Context summarized, resuming…", ""]
    assert SUMMARY in provider.last.fold


def test_the_call_is_the_start_of_the_view_and_can_read_its_cache(dialect, proxied, provider, grow):
    grow(proxied(dialect, {"cache": True}, summary=WAIT)[1], lambda: len(provider.folds) == 2)
    assert len(provider.summaries) == 2
    for summary in provider.summaries:
        assert any(summary.extends(request) for request in provider.requests)
        assert dialect != "messages" or "cache_control" in json.dumps(summary.entries[-2:])


def test_by_default_a_failure_leaves_the_ledger(proxied, provider):
    provider.default_summary = error("chat", 500, "zebra")
    proxy, conversation = proxied(summary=WAIT)
    conversation.work(7).send()
    assert "Ask before you commit." in provider.last.fold
    assert told(proxy.context)[:2] == ["Context summarizing…", "Context summarization interrupted"]
    assert "HTTP 500" in told(proxy.context)[2]
    assert status(proxy.context) is None


@pytest.mark.parametrize("answer", [error("chat", 500, "zebra"), Reply("")], ids=["500", "empty"])
@pytest.mark.parametrize("settings", [{"preset": "agentsfleet"}, {"summary_on_failure": "stop"}])
def test_stop_ends_the_turn_and_loses_nothing(settings, answer, dialect, proxied, provider):
    proxy, conversation = proxied(dialect, **settings)
    conversation.work(9).send()
    provider.script_summary(answer)
    response = conversation.user("Go on.").work(20).post()
    assert response.status_code >= 400
    assert "could not be summarised" in response.json()["error"]["message"]
    assert len(provider.requests) == len(proxy.context.folds("last")) == 1
    assert proxy.context.conversation("last").length == len(conversation.history)

    conversation.send()
    assert len(provider.folds) == 2
    assert isinstance(answer, Reply) is ("was of no use" in provider.summaries[-1].text)


def test_leaving_closes_the_call_and_makes_no_fold(proxied, provider):
    provider.script_summary(Reply(SUMMARY, gate=(gate := Gate())))
    proxy, conversation = proxied(summary=WAIT)
    body = json.dumps(conversation.work(7).body()).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2]))) as client:
        client.sendall(head % len(body) + body)
        assert gate.reached.wait(60)
    assert provider.summaries[0].abandoned.wait(60)
    wait_for(lambda: "Context summarization interrupted" in told(proxy.context))
    assert not proxy.context.folds("last")
    assert not provider.requests

    conversation.send()
    assert SUMMARY in provider.last.fold


def test_no_status_outlives_its_process(serve_process, provider, home):
    provider.script_summary(Reply(SUMMARY, gate=Gate()))
    process = serve_process("--context-limit", 8000, "--preset", "agentsfleet")
    conversation = Conversation("chat", process.url).user("Read.").work(24)
    with ThreadPoolExecutor() as pool:
        pool.submit(conversation.post)
        wait_for(lambda: provider.summaries)
        with Context(archive=home / "archive.db") as console:
            assert isinstance(wait_for(lambda: status(console)), Summarizing)
            process.stop()
            assert status(console) is None


def test_a_history_far_over_the_window_is_summarised_in_parts(dialect, serve, provider):
    provider.window = 8000
    provider.script_summary("The user began with rivers.")
    proxy = serve(context_limit=8000, summary=WAIT)
    Conversation(dialect, proxy.url).talk(100).ask("Go on.")
    assert not provider.overflows
    assert 4 <= len(provider.summaries) <= 16
    assert "The user began with rivers." in provider.summaries[1].text
    everything = "".join(summary.text for summary in provider.summaries)
    assert all(f"topic {at}." in everything for at in range(0, 180, 2))
    assert SUMMARY in provider.last.fold


def test_a_refused_request_is_asked_another_way(proxied, provider):
    provider.script_summary(error("chat", 400, "tools are not allowed here"))
    proxied(summary=WAIT)[1].work(7).send()
    assert "tools" not in provider.summaries[1].json
    assert SUMMARY in provider.last.fold


@pytest.mark.parametrize(
    ("settings", "share"),
    [({"threshold": 0.6}, 0.6), ({"preset": "goose"}, 0.8), ({"preset": "agentsfleet"}, 0.9)],
)
def test_a_threshold_folds_at_its_share_of_the_window(settings, share, proxied, provider, grow):
    proxy, conversation = proxied(context_limit=20_000, **settings)
    grow(conversation.work(int(share * 60) - 20))
    (fold,) = proxy.context.folds("last")
    assert provider.requests[-2].tokens < share * 20_000 <= fold.before < share * 20_000 + 300


class TestRousseau:
    @pytest.fixture
    def chat(self, serve, provider):
        provider.default_summary = TWO_HUNDRED_WORDS
        proxy = serve(preset="rousseau")

        def start(dialect="chat"):
            return proxy, Conversation(dialect, proxy.url, system=None, tools=None)

        return start

    def test_68_messages_go_out_as_9(self, dialect, chat, provider):
        _, conversation = chat(dialect)
        conversation.user(prose(70))
        for turn in range(33):
            conversation.assistant(prose(70, turn)).user(prose(70, -turn))
        conversation.user(prose(70, "last")).send()
        assert len(provider.summaries) == 1
        assert "at most 200 words" in provider.summaries[0].text
        assert "no pleasantries" in provider.summaries[0].text
        assert provider.last.entries[1:] == conversation.history[60:68]
        opening = "[rousseau-compressed] (summary of prior 60 messages): "
        assert provider.last.text.lstrip().startswith(opening + TWO_HUNDRED_WORDS)
        assert provider.last.tokens <= 1000

    def test_each_narrative_covers_its_cut_and_carries_the_last_on(self, chat, provider, settle):
        provider.script_summary("The user began with rivers.")
        proxy, conversation = chat()
        provider.default = prose(40)
        while len(provider.summaries) < 2 or len(provider.last.entries) > 9 + 1:
            conversation.ask("Go on.")
            settle()
        first, second = proxy.context.folds("last")
        # Each is anchored before the question that first sent it.
        assert (first.length, second.length - first.cut + 1) == (60, 120)
        assert all(fold.narrative.covers >= fold.cut for fold in (first, second))
        assert len(provider.summaries) == 2
        assert "The user began with rivers." in provider.summaries[1].text
        said = [text for text in told(proxy.context) if "user messages left out" not in text]
        assert said == []  # each was ready in time

    def test_a_failure_brings_the_ledger_back(self, chat, provider):
        provider.default_summary = ""
        proxy, conversation = chat()
        conversation.user("Ask before you commit.").assistant("Fine.").talk(30, 100).ask("Go on.")
        assert "Ask before you commit." in provider.last.fold
        assert any(isinstance(event, Notice) for event in proxy.context.events("last"))


@pytest.mark.parametrize("asked", [False, True])
def test_a_narrative_without_a_ledger_arrives_inside_a_result(dialect, proxied, provider, asked):
    _, conversation = proxied(dialect, ledger=False)
    conversation.work(7)
    (conversation.assistant("Tidied.").user("Thanks.") if asked else conversation).send()
    assert SUMMARY in provider.last.record and provider.last.text.count(SUMMARY) == 1


def test_without_a_carrier_safeguards_keep_a_narrative_from_the_user_role():
    spec = FoldSpec(cut=1, room=500, narrative=Narrative(SUMMARY, 1), quotes_tools=False)
    assert SUMMARY not in PlainWriter("[fanfold]").write([Item("user", ())], spec).text
