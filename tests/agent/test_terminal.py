import json
import signal
import sys
from pathlib import Path

import pytest

from support import Call, Gate, Reply, Usage, prose

SHOP = {"command": sys.executable, "args": [str(Path(__file__).with_name("tool_server.py"))]}
RECALL = Reply(calls=[Call("recall", {"query": "x"})])
QUIET = ("--summary-enabled", "false")


def test_the_gauge_turns_orange_and_red_and_says_so(chat, provider):
    terminal = chat("--context-limit", "10k", "--enabled", "false").ready()
    assert "tokens" not in terminal.text
    for used, words, colour in [
        (2_000, "(20%)", "green"),
        (8_200, "(82%, nearly full)", "ff8700"),
        (10_000, "(100%, full)", "red"),
    ]:
        provider.script(Reply("Ok.", usage=Usage(used)))
        terminal.say("Hi")
        assert f"/ 10,000 tokens {words} · $" in terminal.lines[-2]
        assert terminal.colour_of("10,000") == colour


def test_markdown_multiline_history_and_escapes(chat, provider):
    provider.script(
        "# Title\n\n**Bold** <b> &#8238;\x1b]0;owned\x07\x1b[2J\n\n```py\nx = 1\n\ny\n```"
    )
    terminal = chat().ready().type("one\\\rtwo\x1b\rthree\r").see("tokens").ready()
    assert provider.last.json["messages"][-1]["content"].endswith("one\ntwo\nthree")
    assert r"Bold <b> \u202e\x1b]0;owned\x07\x1b[2J" in terminal.text
    assert "```" not in terminal.text
    assert terminal.screen.title == ""
    assert "|" in terminal.lines[-2]
    terminal.type("\x1b[A").see("three").type("\x03").ready().type("\x04").see("--resume")
    assert terminal.process.wait() == 0


def test_compact_with_an_edit_and_the_other_commands(chat, provider, monkeypatch):
    monkeypatch.setenv("EDITOR", "echo 'The harbour is closed on Mondays.' >>")
    provider.default = prose(900)
    provider.script_summary("The user asked for several lists of words, and got them.")
    terminal = chat().say("/compact").see("no message yet")
    for text in ("The code is PLUM_77.", "More.", "More.", "More."):
        terminal.say(text)
    terminal.say("/pin Never suggest roses.").type("/compact lists\r").see("Fold the earlier")
    terminal.type("y\r").see("Compacted:").see("[v]iew").type("v\r").see("several lists")
    terminal.see("[v]iew").type("e\r").see("Saved.").ready()
    assert "lists" in provider.summaries[0].text
    provider.script("Noted.")
    terminal.say("Go on.")
    for kept in ("closed on Mondays", "Never suggest roses.", "PLUM_77"):
        assert kept in provider.last.json["messages"][1]["content"]
    for command, shown in [
        ("/context", "Fold"),
        ("/cost", "of which summaries"),
        ("/recall PLUM_77", "m1"),
        ("/undo", "undone"),
        ("/model gpt-5.4", "gpt-5.4, in the chat dialect"),
        ("/compcat", "did you mean /compact"),
        ("/clear", "A new conversation"),
    ]:
        terminal.say(command).see(shown)
    terminal.say("Fresh.")
    assert "PLUM_77" not in provider.last.text


@pytest.mark.parametrize(
    ("strategy", "answer", "kept"),
    [
        ("summarize", "", ["PLUM"]),
        ("truncate", "", []),
        ("clear", "", []),
        ("prompt", "c", []),
        ("prompt", "s", ["PLUM"]),
    ],
)
def test_each_strategy_at_the_limit(chat, provider, strategy, answer, kept):
    provider.default = prose(1100)
    terminal = chat("--context-limit", 4000, "--threshold", 0, "--strategy", strategy, *QUIET)
    for text in ("The code is PLUM.", "Second.", "Third.", "Fourth."):
        terminal.say(text)
    terminal.type("Fifth.\r")
    if answer:
        terminal.see("The window is full.").type(f"{answer}\r")
    terminal.see("Auto-compacted context").ready()
    assert [word for word in ["PLUM"] if word in provider.last.text] == kept
    assert ("Fourth." in provider.last.text) == (strategy != "clear" and answer != "c")
    assert provider.last.tokens < 4000


def test_max_turns_asks_and_early_keys_do_not_answer(chat, provider):
    provider.script(Reply(calls=RECALL.calls, gate=(gate := Gate())), *[RECALL] * 3, "Hello.")
    terminal = chat("--max-turns", 2).ready().type("Go.\r")
    terminal.wait(gate.reached.is_set).process.send("yes\r")
    gate.set()
    terminal.see("2 model calls since you last spoke").type("y\r")
    terminal.see("Continue?")
    assert len(provider.requests) == 4
    terminal.type("n\r").see("Hello.")
    assert provider.last.json["messages"][-1]["content"].endswith("\n\nyes")


def test_ctrl_c_during_a_reply_and_during_a_summary(chat, provider):
    provider.script(Reply("First half. Second half", pause=Gate()), prose(600), prose(600, 1))
    provider.script_summary(Reply("Never.", gate=Gate()), "The user asked for words, and got them.")
    terminal = chat("--summary-wait", "true", "--trigger-messages", 7, "--keep-recent", 1)
    terminal.ready().type("One.\r").see("First half.").type("\x03").wait(
        lambda: "Stopped" in terminal.text
    )
    terminal.say("Two.").say("Three.").type("Four.\r").see("Context summarizing…")
    terminal.process.send("\x03")
    terminal.see("Context summarization interrupted").ready()
    provider.script(Reply("Back.", gate=(gate := Gate())))
    terminal.type("/continue\r").see("Context summarized, resuming…")
    gate.set()
    terminal.see("Auto-compacted context").see("Back.").ready()
    assert "resuming" not in terminal.text
    assert "First half." in terminal.text
    assert provider.last.json["messages"][-1]["content"].endswith("Four.")


def test_resume_after_kill(chat, provider):
    provider.script("It is noted.", Reply("Lost.", gate=(gate := Gate())))
    terminal = chat().say("The code is PLUM.").type("And the next?\r").wait(gate.reached.is_set)
    terminal.process.kill(signal.SIGKILL)
    provider.script("Still here.")
    again = chat("--resume").see("It is noted.").see("> And the next?").see("did not finish")
    again.say("/continue").see("Still here.")
    assert provider.last.json["messages"] == provider.requests[1].json["messages"]


def test_a_folders_server_needs_trust_and_its_tool_needs_approval(chat, provider, folder):
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"shop": SHOP}}))
    ask = Reply(calls=[Call("shop__stock", {"item": "\x1b[2Jfigs"})])
    provider.script(ask, ask, ask, "Seven.")
    terminal = chat().see("tool_server.py").see("Trust this folder?").type("y\r")
    terminal.ready().type("Figs?\r").see("Run shop__stock?").type("\r").see("rejected")
    terminal.see("Run shop__stock?").type("a\r").see("Seven.")
    assert terminal.text.count(r"7 of \x1b[2Jfigs") == 2
