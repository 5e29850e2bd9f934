"""list, show and export."""

import itertools
import json
import os
import re
import subprocess

import pytest
from rich.cells import cell_len

from fanfold.models.tokens import FRAMING, count_text
from support import DIALECTS, Call, Conversation, prose, rules, wire
from support.doors import FANFOLD


def test_looking_makes_no_archive(cli, home):
    assert "No conversations yet" in cli("list").out
    assert cli("show", "last").status == 2
    assert cli("list", "--database", home / "typo.db").status == 2
    assert not home.exists()


def test_a_damaged_archive_is_named(cli, home):
    home.mkdir()
    (home / "archive.db").write_bytes(b"not a database" * 100)
    result = cli("list")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "archive.db" in result.err


def test_children_stand_under_their_parent(cli, serve, stored, listed):
    url = serve().url
    parent = Conversation("messages", url)
    parent.headers["x-claude-code-session-id"] = "one"
    parent.ask("Plan the trip.")
    parent.ask("By train.")
    stored(2)
    Conversation("chat", url).ask("Something else.")
    parent.fork(2).ask("By boat.")
    stored(4)
    helper = Conversation("messages", url)
    helper.headers |= {**parent.headers, "x-claude-code-agent-id": "a1"}
    helper.ask("Find timetables.")
    stored(5)

    rows = listed()
    assert [row["title"] for row in rows][::3] == ["Plan the trip.", "Something else."]
    assert {row["relation"] for row in rows[1:3]} == {"fork", "subagent"}
    assert "└ sub-agent: Find timetables." in cli("list").out
    assert "└ fork at m3" in cli("list").out


def test_an_owner_sees_only_their_own(cli, serve, listed):
    talk = Conversation("chat", (proxy := serve()).url)
    talk.headers["x-fanfold-owner"] = "support"
    talk.ask("Hello.")
    (found,) = proxy.context.conversations(owner="support")
    assert listed() == []
    assert cli("show", found.id).status == 2
    assert [row["id"] for row in listed("--owner", "support")] == [found.id]
    assert "Hello." in cli("show", found.id[:6], "--owner", "support").out


def test_export_gives_the_originals_after_folds(cli, serve, provider, stored, dialect, tmp_path):
    talk = Conversation(dialect, serve(budget=2000).url).user("Read them all. ✓")
    talk.loop(provider, 12)
    sent = talk.body()
    talk.send()
    stored(13)
    assert provider.folds
    assert json.loads(cli("export", "last").out) == sent
    cli("export", "last", "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == sent
    assert (tmp_path / "out.json").stat().st_mode & 0o077 == 0


def test_export_refuses_to_overwrite_the_archive(cli, serve, stored, home, listed):
    Conversation("chat", serve().url).ask("Hello.")
    stored(1)
    assert cli("export", "last", "-o", home / "archive.db").status == 2
    assert len(listed()) == 1


def test_show_has_the_history_the_folds_and_what_was_sent(cli, serve, provider, stored, dialect):
    talk = Conversation(dialect, serve(budget=2000).url).user("Read them all.")
    talk.loop(provider, 12).send()
    stored(13)
    overview = cli("show", "last").out
    assert "History: 25 messages" in overview
    assert overview.count("Auto-compacted context") == len(provider.folds)
    assert json.loads(cli("show", "last", "--view", "--json").out) == provider.last.json
    view = cli("show", "last", "--view").out
    assert view.index(provider.last.opening) < view.index(provider.last.record)
    assert cli("show", "last", "--fold", 1).out == provider.folds[0] + "\n"
    everything = json.loads(cli("show", "last", "--json").out)
    assert everything["history"] == talk.history[:25]
    assert [fold["text"] for fold in everything["folds"]] == provider.folds
    assert json.loads(cli("show", "last", "m2-m3", "7", "--json").out) == [
        talk.history[at] for at in (1, 2, 6)
    ]


@pytest.mark.parametrize(
    "arguments", [["nothing"], ["%"], ["last", "m2"], ["last", "x"], ["last", "--fold", "1"]]
)
def test_show_refuses_what_is_not_there(cli, serve, stored, arguments):
    Conversation("chat", serve().url).ask("Hello.")
    stored(1)
    result = cli("show", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_conversation_cannot_steer_the_terminal(terminal, serve, stored, answer):
    hostile = "\x1b]0;title\x07 \x9b31m [bold]x[/bold] \u202e " + "漢字" * 60
    Conversation("chat", serve().url, model="\x1b[2J").ask(hostile)
    stored(1)
    answer("n\n")
    for command in ("list", "show last", "show last --full", "export last", "usage", "delete last"):
        result = terminal(*command.split())
        assert not set(result.out + result.err) & set("\x1b\x07\x9b\u202e"), command
    for command in ("list", "show last", "usage"):
        assert max(map(cell_len, terminal(*command.split()).out.splitlines())) <= 80
    assert json.loads(terminal("export", "last").out)["messages"][1]["content"] == hostile


def test_overviews_mask_credentials(cli, serve, stored):
    key = "sk-ant-api03-" + "Zq8vK2mXw4" * 5
    Conversation("chat", serve().url).ask(f"Use {key} for it.")
    stored(1)
    assert key[:30] not in cli("list").out + cli("show", "last").out
    assert key in cli("show", "last", "m1").out


def unspaced(body):
    return wire.text_of(body).replace(" ", "")


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(DIALECTS, 2)))
def test_a_conversation_that_changed_dialect_is_read_in_its_latest(
    cli, serve, provider, stored, before, after
):
    url = serve().url
    for number, dialect in enumerate((before, after), 1):
        talk = Conversation(dialect, url).user("List the files.")
        talk.assistant(calls=[Call("bash", {"command": "ls"}, id="call_1")]).results("a.py")
        talk.assistant("There is one.").user("Thanks.").talk(number).user("Go on.").send()
        stored(number)
    exported = json.loads(cli("export", "last").out)
    rules.check(after, exported)
    assert unspaced(exported) == unspaced(provider.last.json)
    assert cli("pin", "last", "Be brief.").status == 0
    assert "Be brief." in cli("show", "last", "--view").out


def test_sizes_far_back_in_a_long_history_are_marked_as_estimates(cli, tmp_path):
    texts = [prose(500, seed=at) for at in range(800)]
    messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]
    (path := tmp_path / "long.json").write_text(json.dumps(messages))
    cli("import", path)
    sizes = re.findall(r"^  m\d+ .* (~?)(\d+)$", cli("show", "last").out, re.MULTILINE)
    assert sizes[1][0] == "~" and sizes[-1][0] == ""
    for text, (rough, size) in zip(texts, sizes, strict=True):
        assert int(size) == pytest.approx(count_text(text) + FRAMING, rel=0.1 if rough else 0)


def test_a_pipe_whose_reader_has_gone_ends_a_command_quietly(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run([*FANFOLD, "list", "--json"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")
