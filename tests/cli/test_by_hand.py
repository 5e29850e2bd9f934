"""compact ID, summary, pin and undo, on conversations that a proxy serves from another process."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from support import Conversation, prose, wait_for

RULE = "Never touch the billing tables."
PIN = "The staging host is kestrel-7."
MINE = "We chose the queue over polling."


@pytest.fixture
def editor(monkeypatch):
    """`editor(code)` edits with Python: the code has the file as `path` and its `text`."""

    def use(code):
        opening = "import pathlib, sys; path = pathlib.Path(sys.argv[1]); text = path.read_text()"
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-Sc", f"{opening}; {code}"]))

    return use


@pytest.fixture
def settled(provider, stored):
    return lambda: stored(sum(request.status == 200 for request in provider.requests))


def test_each_order_reaches_the_next_request(
    cli, serve_process, provider, settled, editor, dialect
):
    thinking = "hm" if dialect == "messages" else None
    talk = Conversation(dialect, serve_process().url).user(RULE)

    def order(*arguments):
        settled()
        result = cli(*arguments)
        assert result.status == 0, result.err
        talk.loop(provider, 2, thinking=thinking)
        first, second = provider.requests[-2:]
        assert second.extends(first)
        return first

    talk.loop(provider, 25, thinking=thinking)
    whole = provider.last
    assert whole.fold is None

    folded = order("compact", "last", "--yes")
    assert RULE in folded.fold
    assert folded.tokens < whole.tokens * 0.7
    assert PIN in order("pin", "last", PIN).fold
    assert cli("pin", "last").out == f"- {PIN}\n"

    editor(f"path.write_text(text + {MINE!r})")
    edited = order("summary", "last", "--edit")
    assert MINE in edited.fold
    assert PIN in edited.fold
    assert MINE in cli("summary", "last").out

    undone = order("undo", "last")
    assert undone.tokens > whole.tokens
    assert PIN in undone.text

    again = order("compact", "last", "--yes")
    assert again.tokens < undone.tokens * 0.7
    assert PIN in again.fold
    assert MINE in again.fold

    unpinned = order("unpin", "last", "The staging")
    assert (PIN in unpinned.text, MINE in unpinned.fold) == (False, True)
    assert PIN not in order("undo", "last").text


def test_compact_rescues_a_conversation_that_outgrew_its_model(
    cli, serve_process, provider, listed, dialect
):
    provider.window = 8000
    talk = Conversation(dialect, serve_process("--enabled", "false").url)
    talk.user(RULE).work(120).assistant("Read.").user("Go on.")
    assert talk.post().status_code == 400
    wait_for(listed)
    assert cli("compact", "last", "--yes", "--context-limit", 8000).status == 0
    talk.send()
    assert RULE in provider.last.fold


def test_compact_asks_first(cli, serve, provider, settled, answer):
    talk = Conversation("chat", serve().url).user(RULE).work(20)
    talk.send()
    settled()
    for typed, status in (("n\n", 1), ("", 2)):
        answer(typed)
        assert cli("compact", "last").status == status
    talk.ask("More.")
    assert provider.last.fold is None
    settled()
    answer("yes\n")
    assert "Manually compacted context" in cli("compact", "last").out
    talk.ask("More.")
    assert provider.last.fold


def test_compact_waits_for_a_focused_narrative(cli, serve, provider, settled):
    talk = Conversation("chat", serve().url).user(RULE).work(20)
    talk.send()
    settled()
    summariser = "--summary-model", "gpt-5-mini", "--summary-url", provider.url
    result = cli("compact", "last", "--yes", "--focus", "the tables", *summariser)
    assert "a narrative that a model wrote" in result.out
    assert "the tables" in provider.summaries[0].text
    assert cli("summary", "last").out == provider.default_summary + "\n"
    talk.ask("More.")
    assert provider.default_summary in provider.last.fold
    assert len(provider.summaries) == 1


def test_with_no_key_the_narrative_comes_with_the_next_request(cli, serve, provider, settled):
    talk = Conversation("chat", serve().url).user(RULE).work(20)
    talk.send()
    settled()
    result = cli("compact", "last", "--yes", "--focus", "the tables")
    assert "narrative comes with the conversation's next request" in result.out
    assert not provider.summaries
    talk.ask("More.")
    assert "the tables" in provider.summaries[0].text
    assert provider.default_summary in provider.last.fold


def test_undo_suspends_the_budget(cli, serve, provider, settled):
    talk = Conversation("chat", serve(budget=3000).url).user(RULE)
    assert talk.loop(provider, 12) and len(provider.folds) == 1
    settled()
    assert "budget is suspended" in cli("undo", "last").out
    talk.loop(provider, 8)
    assert [request.fold for request in provider.requests[-8:]] == [None] * 8
    settled()
    assert "no fold to undo" in cli("undo", "last").err


def test_undo_is_refused_if_the_view_would_not_fit(cli, serve, provider, settled):
    talk = Conversation("chat", serve(context_limit=4000).url).user(RULE).work(30)
    talk.send()
    settled()
    result = cli("undo", "last")
    assert result.status == 2
    assert "can't be undone" in result.err
    talk.ask("More.")
    assert len(provider.folds) == 1


@pytest.fixture
def small(serve, settled):
    Conversation("chat", serve(budget=2000).url).ask(RULE)
    settled()


@pytest.mark.usefixtures("small")
class TestRefusals:
    def test_an_empty_pin(self, cli):
        assert cli("pin", "last", " ").status == 2
        assert cli("pin", "last").out == "Nothing is pinned.\n"

    def test_an_unpin_that_names_no_one_pin(self, cli):
        for text in ("Use port 80", "Use port 8080"):
            cli("pin", "last", text)
        for text, said in (("Use", "several"), ("port", "no pin"), (" ", "no pin")):
            assert said in cli("unpin", "last", text).err
        assert cli("unpin", "last", "Use port 80").status == 0
        assert cli("pin", "last").out == "- Use port 8080\n"

    def test_nothing_to_fold(self, cli):
        assert "No fold was made" in cli("compact", "last", "--yes").out

    @pytest.mark.parametrize("code", ["path.write_text('x'); sys.exit(1)", "path.write_text(' ')"])
    def test_an_abandoned_edit(self, cli, editor, code):
        editor(code)
        result = cli("summary", "last", "--edit")
        assert "nothing was changed" in (result.out + result.err).lower()
        assert json.loads(cli("summary", "last", "--json").out) is None

    def test_an_edit_that_is_too_long_is_not_lost(self, cli, editor, tmp_path):
        (tmp_path / "long").write_text(text := prose(60_000))
        editor(f"path.write_text(open({str(tmp_path / 'long')!r}).read())")
        result = cli("summary", "last", "--edit")
        draft = Path(result.err.rpartition("your text is in ")[2].strip())
        assert (result.status, draft.read_text()) == (2, text)
        draft.unlink()
