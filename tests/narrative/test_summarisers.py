"""Summarisers other than the conversation's own model, and whose key goes where."""

import pytest

from fanfold import Context
from fanfold.errors import SummaryError
from fanfold.events import Notice
from support import DIALECTS, Conversation, Raw, error
from support.conversation import KEY
from support.provider import SUMMARY

SECRET = "sk-proj-Zq81mNc4Tt7Lw0PxR2vB9yHd"


def key_of(request):
    return request.headers["x-api-key"] or request.headers["authorization"]


@pytest.mark.parametrize("theirs", DIALECTS)
def test_another_endpoint_gets_its_own_key_and_no_other(
    dialect, theirs, proxied, provider, elsewhere, grow, monkeypatch
):
    monkeypatch.setenv("CHEAP_KEY", "cheap-key")
    cheap = {"model": "small", "url": elsewhere.url, "key_variable": "CHEAP_KEY", "dialect": theirs}
    _, conversation = proxied(dialect, summary=cheap)
    conversation.headers["openai-organization"] = "garden"
    conversation.tool("bash", {"command": "env"}, f"SHOP_KEY={SECRET}\nDB_PASSWORD=plum-Tree42")
    grow(conversation.user("Try plum-Tree42 again."))

    assert SUMMARY in provider.last.fold
    assert not provider.summaries
    for sent in elsewhere.summaries:
        assert (sent.dialect, sent.json["model"]) == (theirs, "small")
        assert key_of(sent).endswith("cheap-key")
    seen = "".join(f"{r.headers}{r.raw}" for r in elsewhere.summaries + elsewhere.probes)
    assert "SHOP_KEY=" in seen
    assert not [text for text in (KEY, SECRET, "plum-Tree42", "organization") if text in seen]


def test_an_endpoint_with_no_key_variable_gets_no_key(proxied, elsewhere, grow, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "usual-key")
    _, conversation = proxied("messages", summary={"model": "small", "url": elsewhere.url + "/v1"})
    conversation.headers["authorization"] = "Bearer sk-ant-oat01-made-up"
    grow(conversation)
    assert {(key_of(r), r.route) for r in elsewhere.summaries} == {(None, "/v1/chat/completions")}


def test_a_key_variable_that_is_not_set_is_named(proxied, elsewhere, grow):
    proxy, conversation = proxied(summary={"url": elsewhere.url, "key_variable": "CHEAP_KEY"})
    grow(conversation)
    assert not elsewhere.summaries
    assert any("CHEAP_KEY" in e.text for e in proxy.context.events("last") if isinstance(e, Notice))


def test_a_cheaper_model_at_the_same_endpoint(dialect, proxied, provider, grow):
    asked = {"model": "small", "prompt": "List the flowers.", "words": 75}
    grow(proxied(dialect, summary=asked)[1])
    sent = provider.summaries[0]
    assert (sent.json["model"], key_of(sent)) == ("small", f"Bearer {KEY}")
    assert "List the flowers." in sent.text
    assert "at most 75 words" in sent.text
    assert SUMMARY in provider.last.fold


@pytest.mark.parametrize("theirs", DIALECTS)
def test_a_small_window_is_learned_from_its_refusal(theirs, proxied, provider, elsewhere, grow):
    elsewhere.window = 2500
    summary = {"model": "small", "url": elsewhere.url, "dialect": theirs}
    _, conversation = proxied(summary=summary)
    grow(conversation)
    refused = [request.raw for request in elsewhere.overflows]
    assert 0 < len(refused) == len(set(refused))
    grow(conversation, lambda: len(provider.folds) == 2)
    assert len(elsewhere.overflows) == len(refused)
    assert all(SUMMARY in fold for fold in provider.folds)


def test_offline_a_summariser_out_on_the_internet_is_not_called(proxied, grow):
    proxy, conversation = proxied(offline=True, summary={"url": "https://summariser.invalid"})
    grow(conversation)
    assert not [event for event in proxy.context.events("last") if isinstance(event, Notice)]


class TestInTheLibrary:
    @pytest.fixture
    def history(self):
        return Conversation("chat").user(f"My key is {SECRET}.").work(24).history

    def test_a_function_gets_the_prompt_and_a_transcript(self, history, settle):
        prompts = []

        def summarise(prompt):
            prompts.append(prompt)
            return SUMMARY

        with Context(context_limit=8000, summariser=summarise) as context:
            for end in range(1, len(history) + 1, 2):
                view = context.prepare(history[:end])
                settle()
        assert SUMMARY in view.fold.text
        assert [m["role"] for m in view.messages if SUMMARY in str(m["content"])] == ["tool"]
        assert "Write notes for whoever carries on" in prompts[0]
        assert "[assistant calls read]\nsrc/file_1.txt" in prompts[0]
        assert SECRET not in "".join(prompts)

    @pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: None])
    def test_a_broken_function_is_a_failure_like_any_other(self, function, history):
        with Context(context_limit=8000, summariser=function, summary_wait=True) as context:
            assert len(context.prepare(history).messages) < len(history)
        with (
            Context(context_limit=8000, summariser=function, preset="agentsfleet") as context,
            pytest.raises(SummaryError),
        ):
            context.prepare(history)

    def test_without_a_summariser_no_key_is_used(self, history, provider, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "usual-key")
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        with Context(context_limit=8000, model="gpt-5.6", summary_wait=True) as context:
            assert len(context.prepare(history).messages) < len(history)
        assert not provider.summaries


class TestByHand:
    @pytest.fixture
    def stored(self, proxied, dialect, monkeypatch):
        self.prefix = "ANTHROPIC" if dialect == "messages" else "OPENAI"
        monkeypatch.setenv(f"{self.prefix}_API_KEY", "usual-key")
        proxy, self.conversation = proxied(dialect, context_limit=30_000)
        self.conversation.send()
        return proxy.context

    def test_the_usual_key_goes_to_its_base_url(self, stored, provider, monkeypatch):
        monkeypatch.setenv(f"{self.prefix}_BASE_URL", provider.url + "/v1")
        assert stored.compact("last", "the roses").narrated
        self.conversation.ask("Go on.")
        (sent,) = provider.summaries
        assert key_of(sent).endswith("usual-key")
        assert "the roses" in sent.text
        assert SUMMARY in provider.last.fold
        assert stored.usage("last").summaries.input > 0

    def test_otherwise_the_next_request_brings_the_narrative(
        self, stored, provider, elsewhere, monkeypatch
    ):
        monkeypatch.setenv(f"{self.prefix}_BASE_URL", elsewhere.url)
        assert not stored.compact("last", "the roses").narrated
        assert not provider.summaries + elsewhere.summaries
        self.conversation.ask("Go on.")
        (sent,) = provider.summaries
        assert key_of(sent) == f"Bearer {KEY}"
        assert "the roses" in sent.text
        assert SUMMARY in provider.last.fold

    def test_an_edit_before_it_is_kept_and_one_after_it_stands(self, stored, provider, monkeypatch):
        monkeypatch.setenv(f"{self.prefix}_BASE_URL", provider.url)
        stored.edit_summary("last", "Never use floats.")
        stored.compact("last")
        assert stored.summary("last").text == f"The user added:\nNever use floats.\n\n{SUMMARY}"
        stored.edit_summary("last", "Only this is true.")
        self.conversation.ask("Go on.")
        (sent,) = provider.summaries
        assert "Never use floats." in sent.text
        assert "Only this is true." in provider.last.fold
        assert SUMMARY not in provider.last.fold

    def test_removed_sentences_are_recorded(self, stored, provider, monkeypatch):
        monkeypatch.setenv(f"{self.prefix}_BASE_URL", provider.url)
        provider.script_summary(f"{SUMMARY} See lib/zebra.py.")
        assert stored.compact("last").fold.narrative.text == SUMMARY
        assert any("See lib/zebra.py." in str(event) for event in stored.events("last"))

    def test_a_failure_is_reported(self, stored, provider, monkeypatch):
        monkeypatch.setenv(f"{self.prefix}_BASE_URL", provider.url)
        provider.script_summary(error("chat", 401, "the key usual-key is wrong"))
        problem = stored.compact("last").problem
        assert "HTTP 401" in problem
        assert "usual-key" not in problem

    def test_a_local_server_needs_no_key(self, proxied, provider):
        provider.routes["/props"] = Raw(200, {"default_generation_settings": {"n_ctx": 30_000}})
        proxy, conversation = proxied(context_limit=None)
        conversation.send()
        assert proxy.context.compact("last").narrated
        assert key_of(provider.summaries[0]) is None
