import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from fanfold.archive.compression import zstd
from support import Conversation, prose, wait_for
from support.rewriters import REWRITES, Rewriter

WORD = "quixoticmarmalade"
ZSTD_FRAME = re.compile(rb"\x28\xb5\x2f\xfd")


def traces(home, word=WORD):
    """The files that hold the word: plainly, or in a compressed frame, in use or left behind."""
    found = set()
    for path in filter(Path.is_file, home.rglob("*")):
        data = path.read_bytes()
        texts = [data]
        for frame in ZSTD_FRAME.finditer(data):
            with suppress(zstd.ZstdError):
                texts.append(zstd.ZstdDecompressor().decompress(data[frame.start() :]))
        if any(word[1:].encode() in text for text in texts):  # an index drops shared prefixes
            found.add(path.name)
    with closing(sqlite3.connect(home / "archive.db")) as db:
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE rootpage AND type='table'"
        ):
            values = (value for row in db.execute(f'SELECT * FROM "{table}"') for value in row)
            frames = (v for v in values if isinstance(v, bytes) and ZSTD_FRAME.match(v))
            found |= {table for frame in frames if word.encode() in zstd.decompress(frame)}
    return found


def make_older(home, id, days):
    with closing(sqlite3.connect(home / "archive.db")) as db, db:
        db.execute(
            "UPDATE conversations SET updated = updated - ? WHERE id = ?", (days * 86400, id)
        )


@pytest.mark.parametrize("command", ["delete last --yes", "prune --older-than 1d"])
def test_the_text_leaves_the_files_while_a_proxy_runs(
    cli, serve_process, provider, stored, listed, home, command
):
    url = serve_process("--budget", 2000).url
    other = Conversation("chat", url)
    other.ask("An unrelated persimmon.")
    talk = Conversation("messages", url, system=f"You are {WORD}.").user(f"Find {WORD}.")
    talk.tool("read", {"path": f"{WORD}.txt"}, f"Here is {WORD}.").loop(provider, 10)
    stored(11)
    cli("pin", "last", f"Remember {WORD}.")
    talk.send()
    stored(12)
    assert WORD in cli("search", WORD).out
    assert {"originals", "folds"} <= traces(home)
    if "prune" in command:
        make_older(home, listed()[0]["id"], 2)

    assert "Deleted 1 conversation" in cli(*command.split()).out
    assert traces(home) == set()
    other.ask("Still there?")
    stored(2)
    assert traces(home) == set()
    assert traces(home, "persimmon")


def test_descendants_go_too_and_other_holders_are_named(cli, serve, stored, listed):
    url = serve().url
    talk = Conversation("chat", url).user("First.").assistant(f"It is {WORD}.")
    talk.ask("More.")
    stored(1)
    (parent,) = listed()
    talk.fork(2).ask("Less.")
    stored(2)
    Conversation("chat", url).user("Second.").assistant(f"It is {WORD}.").ask("Why?")
    stored(3)
    holder = listed()[0]
    result = cli("delete", parent["id"], "--yes")
    assert "Deleted 2 conversations" in result.out
    assert f"still held by {holder['id']}" in result.out
    assert listed() == [holder]


def test_deleting_a_fork_names_the_parent_that_holds_its_start(cli, serve, stored, listed):
    talk = Conversation("chat", serve().url).user(f"Find {WORD}.").assistant("Found.")
    talk.ask("More.")
    stored(1)
    talk.fork(2).ask("Less.")
    stored(2)
    parent, fork = (row["id"] for row in listed())
    deleted = json.loads(cli("delete", fork, "--yes", "--json").out)
    assert deleted == {"conversations": [fork], "sharing": [parent]}


@pytest.mark.parametrize(
    ("typed", "status", "left"), [("y\n", 0, 0), ("n\n", 1, 1), ("\n", 1, 1), ("", 2, 1)]
)
def test_delete_asks_first(cli, serve, stored, listed, answer, typed, status, left):
    Conversation("chat", serve().url).ask("Hello.")
    stored(1)
    answer(typed)
    assert (cli("delete", "last").status, len(listed())) == (status, left)


def test_prune_spares_what_is_recent_and_what_that_builds_on(cli, serve, stored, listed, home):
    url = serve().url
    Conversation("chat", url).ask("Old.")
    base = Conversation("chat", url).user("Base.").assistant("Yes.")
    base.ask("One.")
    stored(2)
    ids = {row["title"]: row["id"] for row in listed()}
    for id in ids.values():
        make_older(home, id, 40)
    base.fork(2).ask("Two.")
    stored(3)
    assert cli("prune", "--older-than", "30", "--dry-run").out.split() == [ids["Old."]]
    assert "No conversation" in cli("prune", "--older-than", "6 weeks").out
    assert len(listed()) == 3
    pruned = json.loads(cli("prune", "--older-than", "30d", "--json").out)
    assert pruned["conversations"] == [ids["Old."]]
    assert len(listed()) == 2


@pytest.mark.parametrize("age", ["", "-1d", "soon", "3m", "3ms", "1e9", "2026-01-01"])
def test_prune_refuses_an_unclear_age(cli, age):
    result = cli("prune", f"--older-than={age}")
    assert result.status == 2
    assert "--older-than" in result.err


def test_the_question_and_the_report_name_all_that_goes(cli, serve, stored, listed, answer):
    talk = Conversation("chat", serve().url).user("First.").assistant("It is a long story. " * 20)
    talk.ask("More.")
    stored(1)
    (parent,) = listed()
    for number in range(12):
        talk.fork(2).ask(f"Try {number}.")
    stored(13)
    ids = [row["id"] for row in listed()]
    answer("y\n")
    result = cli("delete", parent["id"])
    assert len(ids) == 13 and all(id in result.err and id in result.out for id in ids)


def test_sentences_that_an_earlier_release_logged_go_too(cli, serve, stored, home):
    Conversation("chat", serve().url).ask("Hello.")
    stored(1)
    (home / "logs").mkdir()
    why = "Removed from the narrative, for naming what occurs nowhere in the conversation"
    (log := home / "logs/run-1.log").write_text(f"1 Before.\n2 {why}: {WORD}.py é\n3 After.\n")
    cli("delete", "last", "--yes")
    assert log.read_text().split() == f"1 Before. 2 {why}: 3 After.".split()


def test_keep_days_prunes_while_a_proxy_runs(serve, stored, listed, home):
    first = serve()
    Conversation("chat", first.url).ask(f"Find {WORD}.")
    stored(1)
    first.stop()
    make_older(home, listed()[0]["id"], 3)
    proxy = serve(archive_keep_days=2)
    Conversation("chat", proxy.url).ask("New.")
    wait_for(lambda: [row["title"] for row in listed()] == ["New."])
    proxy.stop()
    assert traces(home) == set()


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=REWRITES)
def test_what_a_client_rewrote_goes_with_its_conversation(cli, serve, listed, home, rewrite):
    proxy = serve(budget=2_000, summary_enabled=False, log_requests=True)
    client = Rewriter("chat", proxy.url, rewrite=list)
    for turn in range(7):
        client.rewrite = rewrite if turn >= 2 else list
        client.user(f"Read {WORD} {turn}.").tool("read", {}, f"{WORD} {prose(400, turn)}")
        client.assistant(f"Part {turn} is read.").user(f"And {WORD} {turn}?").send()
        proxy.context.search(WORD)
    proxy.stop()
    assert len(listed()) == 1 and traces(home)
    assert "Deleted 1 conversation" in cli("delete", "last", "--yes").out
    assert traces(home) == traces(home, "PASSAGE") == set()
    with closing(sqlite3.connect(home / "archive.db")) as db:
        for table in ("conversations", "originals", "identities", "calls"):
            assert not db.execute(f"SELECT * FROM {table}").fetchall()
