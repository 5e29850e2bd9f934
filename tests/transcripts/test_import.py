import json
import os
import sys

import pytest
from transcripts.writers import LINES, START, Claude, write_lines

from fanfold import Context


@pytest.fixture
def listed(cli):
    return lambda *flags: {c["title"]: c for c in json.loads(cli("list", "--json", *flags).out)}


def chat(prompt, session="s1", **options):
    claude = Claude(session, **options)
    claude.user(prompt)
    claude.reply("The culprit is parse_ledger_row.")
    return claude


@pytest.mark.parametrize("client", LINES)
def test_it_can_be_searched_and_twice_adds_nothing(cli, tmp_path, client, listed):
    path = write_lines(tmp_path / "a.jsonl", LINES[client]())
    data = path.read_bytes()
    assert "(1 new) and added 4 messages" in cli("import", path).out
    assert "Fix the café's build" in cli("search", "café").out
    before = listed()
    assert "(1 already in the archive) and added 0 messages" in cli("import", path).out
    assert (listed(), path.read_bytes()) == (before, data)


def test_it_keeps_its_times_and_is_neither_folded_nor_billed(cli, tmp_path, listed, monkeypatch):
    monkeypatch.setenv("FANFOLD_CONTEXT_LIMIT", "2000")
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")
    claude = chat("Find the bug")
    for turn in range(20):
        claude.user(f"Try again, {turn}. " * 50)
        claude.reply("No.")
    cli("import", claude.save(tmp_path / "a.jsonl"))
    found = listed()["Find the bug"]
    assert (found["created"], found["updated"]) == (START + 1, START + 42)
    assert (found["messages"], found["folds"], found["model"]) == (42, 0, "claude-opus-4-5")
    with Context.stored() as context:
        assert context.usage().total.calls == 0


def test_a_transcript_that_grew_extends_its_conversation(cli, tmp_path, listed):
    claude = chat("Find the bug")
    cli("import", claude.save(tmp_path / "a.jsonl"))
    claude.user("Fix it")
    assert (
        "(1 extended) and added 1 message." in cli("import", claude.save(tmp_path / "a.jsonl")).out
    )
    [found] = listed().values()
    assert (found["messages"], found["created"]) == (3, START + 1)


@pytest.mark.parametrize("order", [1, -1])
def test_branches_and_sub_agents_are_linked_in_any_order(cli, tmp_path, order):
    main = chat("Find the bug")
    fork = main.last
    main.user("Left")
    main.user("Right", parentUuid=fork)
    paths = [main.save(tmp_path / "s1.jsonl"), chat("Count", agent="a").save(tmp_path / "a.jsonl")]
    cli("import", *paths[::order])
    found = {c["relation"]: c for c in json.loads(cli("list", "--json").out)}
    assert found["fork"]["parent"] == found["subagent"]["parent"] == found[None]["id"]


def test_an_owner_has_its_own_copy(cli, tmp_path, listed):
    path = chat("Find the bug").save(tmp_path / "a.jsonl")
    cli("import", path, "--owner", "acme")
    assert (list(listed("--owner", "acme")), listed()) == (["Find the bug"], {})
    assert "1 new" in cli("import", path).out


@pytest.mark.parametrize("command", ["import", "replay"])
def test_an_unreadable_file_does_not_stop_the_rest(cli, tmp_path, command):
    (broken := tmp_path / "a.json").write_text('{\n"messages": [')
    (tmp_path / "package.json").write_text("{}")
    good = chat("Find the bug").save(tmp_path / "deeper/z.jsonl")
    good.write_text(good.read_text() + '{"half')
    result = cli(command, tmp_path)
    assert (result.status, result.err.count("\n")) == (0, 1)
    assert "a.json: it isn't valid JSON" in result.err
    assert "1 conversation" in result.out
    assert "Skipped 1 record: 1 not JSON." in result.out

    named = cli(command, broken, good, tmp_path / "missing")
    assert (named.status, named.err.count("\n"), "1 conversation" in named.out) == (2, 2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("command", ["import", "replay"])
def test_a_file_name_need_not_be_text(cli, tmp_path, command):
    write_lines(tmp_path / os.fsdecode(b"caf\xe9.jsonl"), LINES["plain"]())
    (tmp_path / os.fsdecode(b"\xe9.json")).write_text("{")
    [error] = json.loads(cli(command, tmp_path, "--json").out)["errors"]
    assert "\ufffd.json" in error


def test_a_search_says_when_it_has_much_to_index(cli, tmp_path):
    claude = chat("Find the bug")
    for turn in range(2_500):
        claude.user(f"Try case_{turn}.")
        claude.reply("No.")
    cli("import", claude.save(tmp_path / "a.jsonl"))
    first, second = cli("search", "case_1234"), cli("search", "case_1234")
    assert (first.err, second.err) == ("fanfold: indexing 5,002 new messages first\n", "")
    assert "Try case_1234." in first.out and first.out == second.out
