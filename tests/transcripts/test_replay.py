import json
import os
import re
import subprocess
from contextlib import closing, suppress

import pytest
from rich.cells import cell_len
from transcripts.writers import (
    LINES,
    Claude,
    goose_database,
    goose_session,
    opencode_database,
    rousseau_database,
    write_lines,
)

from fanfold.dialects.request import Request
from fanfold.events import Usage
from fanfold.models.prices import find_prices
from fanfold.settings import Settings
from fanfold.transcripts.replay.reuse import action, pieces
from support import Conversation, count, prose
from support.doors import FANFOLD

PRICES = find_prices("claude-opus-4-5", Settings())
HIDDEN = 5_000  # tokens of system prompt and tools, which the transcript leaves out
BUDGET = ("--budget", "6k")


@pytest.fixture
def replay(cli):
    def run(*arguments):
        result = cli("replay", *arguments, "--json")
        assert (result.status, result.err) == (0, "")
        return json.loads(result.out)

    return run


def session(steps=40, warm=True, compact_at=None, id="s1"):
    """A Claude Code session, and what it was billed."""
    claude, size, before, bill = Claude(id), HIDDEN, 0, 0.0
    claude.user(f"Read everything, {id}")
    for step in range(steps):
        if size > (compact_at or size):
            claude.compact("We read a lot.")
            size, before = HIDDEN + 10, HIDDEN - 10
        read = before * warm
        claude.call(f"t{step}", "cat notes", read=read, written=size - read)
        bill += PRICES.cost(Usage(size + 3, 40, read, size - read))
        claude.result(f"t{step}", output := prose(500, seed=step))
        before, size = size, size + count(output) + 15
    return claude, bill


def test_without_a_fold_both_sides_are_the_recorded_bill(replay, cli, tmp_path):
    claude, bill = session(10)
    path = claude.save(tmp_path / "a.jsonl")
    total = replay(path)["total"]
    assert total["recorded"]["cost"] == total["fanfold"]["cost"] == pytest.approx(bill, abs=1e-5)
    assert "would have folded nothing in 10 calls" in cli("replay", path).out


def test_folds_bound_the_size_with_the_hidden_prompt_on_top(replay, tmp_path):
    claude, bill = session(120)
    [found] = replay(claude.save(tmp_path / "a.jsonl"), *BUDGET)["conversations"]
    assert found["recorded"]["cost"] == pytest.approx(bill, abs=1e-5)
    assert found["fanfold"]["folds"] >= 8
    assert 5_000 < found["fanfold"]["peak_tokens"] - HIDDEN <= 6_100
    assert min(found["sizes"]["fanfold"]) >= HIDDEN
    assert 0 < found["fanfold"]["cost_of"]["summaries"] < found["fanfold"]["cost"] < bill
    assert found["fanfold"]["cost_of"]["replies"] == found["recorded"]["cost_of"]["replies"]


def test_a_fold_rewrites_the_cache_after_the_instructions(replay, tmp_path):
    path = session()[0].save(tmp_path / "a.jsonl")
    [found] = replay(path, *BUDGET, "--summary-enabled", "false")["conversations"]
    sizes, expected = found["sizes"]["fanfold"], 0.0
    for before, size in zip([0, *sizes], sizes, strict=False):
        read = before if size > before else HIDDEN
        expected += PRICES.cost(Usage(size, 40, read, size - read))
    assert found["fanfold"]["cost"] == pytest.approx(expected, rel=0.01)


def test_a_cache_that_had_expired_is_cold_for_fanfold_too(replay, tmp_path):
    path = session(warm=False)[0].save(tmp_path / "a.jsonl")
    [found] = replay(path, *BUDGET)["conversations"]
    cold = sum(PRICES.cost(Usage(size, 0, 0, size)) for size in found["sizes"]["fanfold"])
    assert found["fanfold"]["cost_of"]["prompts"] == pytest.approx(cold, rel=0.01)


def test_the_baseline_is_what_a_compacting_client_really_sent(replay, cli, tmp_path):
    claude, bill = session(60, compact_at=HIDDEN + 4_000)
    path = claude.save(tmp_path / "a.jsonl")
    total = replay(path, "--budget", "20k")["total"]
    was = total["recorded"]
    assert was["cost"] - was["cost_of"]["summaries"] == pytest.approx(bill, rel=1e-4)
    assert (was["compactions"], was["peak_tokens"] < HIDDEN + 4_100) == (7, True)
    assert total["fanfold"]["peak_tokens"] > HIDDEN + 19_000
    assert total["saved_share"] < 0
    assert "% more" in cli("replay", path, "--budget", "20k").out


def test_an_unrecorded_history_is_never_billed_past_the_window(replay, tmp_path):
    body = Conversation("chat", "").user("Go").work(60, 500).body() | {"model": "gpt-4o"}
    path = write_lines(tmp_path / "a.json", [body])
    was = replay(path, "--context-limit", "10k")["total"]["recorded"]
    assert was["peak_tokens"] <= 10_000
    assert was["compactions"] >= 2


def test_it_folds_where_the_proxy_does(replay, serve, provider, tmp_path):
    proxy = serve(budget=6_000, summary_enabled=False)
    talk = Conversation("chat", proxy.url).user("Go")
    for _ in range(30):
        talk.work(1, 500).post()
    talk.work(1, 10)
    path = write_lines(tmp_path / "a.json", [talk.body()])
    [found] = replay(path, *BUDGET)["conversations"]
    assert found["fanfold"]["folds"] == len(provider.folds) > 1
    sent = sum(request.tokens for request in provider.requests)
    assert sum(found["sizes"]["fanfold"][1:]) == pytest.approx(sent, rel=0.05)


@pytest.mark.parametrize(("reused", "short"), [("order_4471_total", 1), ("never_seen_77", 0)])
def test_a_step_is_short_if_it_reused_what_the_view_lacked(replay, tmp_path, reused, short):
    talk = Conversation("chat", "").user("Go").tool("sh", {"cmd": "ls"}, "order_4471_total")
    talk.work(30, 500).tool("sh", {"cmd": f"cat {reused}"}, "ok")
    path = write_lines(tmp_path / "a.json", [talk.body()])
    forgetful = replay(path, *BUDGET, "--ledger", "false")
    assert forgetful["total"]["fanfold"]["short_steps"] == short
    assert replay(path, *BUDGET)["total"]["fanfold"]["short_steps"] == 0


def test_names_and_lines_are_found_without_their_gutters():
    code = "  12→    return total + shipping(order)\n+import sys\nsee src/app.py, getUser or things"
    reply = Request.of([{"role": "assistant", "content": f"run_this_1\n```py\n{code}\n```"}])
    assert pieces(action([reply.read(0)[0]])) == {
        "return total + shipping(order)",
        "see src/app.py, getUser or things",
        "app.py",
        "getUser",
    }


def test_no_call_is_counted_twice(replay, tmp_path):
    claude, _ = session(10)
    claude.save(tmp_path / "a.jsonl")
    claude.user("Once more", parentUuid=claude.lines[10]["uuid"])
    claude.reply("Done.")
    claude.save(tmp_path / "resumed.jsonl")
    report = replay(tmp_path)
    assert sorted(found["calls"] for found in report["conversations"]) == [5, 6, 10]
    assert (report["total"]["calls"], report["copied_calls"]) == (11, 10)


def test_budgets_are_compared_and_one_is_recommended(replay, cli, tmp_path):
    path = session(120)[0].save(tmp_path / "a.jsonl")
    report = replay(path, "--budgets", "0, 12k,6000")
    costs = {trial["budget"]: trial["fanfold"]["cost"] for trial in report["budgets"]}
    assert list(costs) == ["default", 6_000, 12_000, 0]
    assert report["recommended"] == min(costs, key=costs.get) != 0
    assert costs[12_000] == pytest.approx(
        replay(path, "--budget", "12k")["total"]["fanfold"]["cost"], rel=0.02
    )
    for wrong in ("", "48k,lots", "48,000"):
        result = cli("replay", path, "--budgets", wrong)
        assert (result.status, "budget" in result.err) == (2, True)


def test_the_default_budget_is_named_as_such_and_always_compared(replay, cli, tmp_path, home):
    path = session(120)[0].save(tmp_path / "a.jsonl")
    alone = replay(path)
    assert alone["budget"] == "default" and "--budget 1" not in cli("replay", path).out
    assert "fanfold run --budget 6k --" in cli("replay", path, *BUDGET).out
    home.mkdir()
    (home / "fanfold.toml").write_text('budget = "6k"')
    assert replay(path)["budget"] == 6_000
    default, chosen = replay(path, "--budgets", "default,6k")["budgets"]
    assert default == {"budget": "default", **alone["total"]} and chosen["fanfold"]["folds"]


def test_a_known_client_compacts_at_its_own_limit_not_at_the_window(replay, tmp_path):
    claude = Claude("s1")
    claude.user("Read everything")
    for step in range(20):
        claude.call(f"t{step}", "cat notes")
        claude.result(f"t{step}", prose(10_000, seed=step))
    total = replay(claude.save(tmp_path / "a.jsonl"), "--from-text", "--budget", "0")["total"]
    assert total["recorded"]["compactions"] and total["fanfold"]["folds"]
    assert max(total[side]["peak_tokens"] for side in ("recorded", "fanfold")) <= 167_000


def test_clearing_old_results_is_not_billed_as_a_summary(replay, tmp_path):
    body = Conversation("chat", "").user("Go").work(6, 500).body() | {"model": "gpt-4o"}
    made = [{"index": 6, "kind": kind} for kind in ("microcompact", "summary")]
    path = write_lines(
        tmp_path / "a.json", [{**body, "usage": [], "meta": {"native_compactions": made}}]
    )
    assert replay(path)["total"]["recorded"]["compactions"] == 1


def test_an_unknown_price_is_not_taken_for_zero(replay, cli, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", LINES["plain"]())
    assert replay(path)["total"]["recorded"]["cost"] is None
    assert "$" not in cli("replay", path).out
    assert replay(path, "--model", "gpt-4o")["total"]["recorded"]["cost"] > 0


def test_it_writes_nothing_and_calls_nobody(replay, home, provider, tmp_path, monkeypatch):
    path = session()[0].save(tmp_path / "a.jsonl")
    monkeypatch.setenv("FANFOLD_DATABASE", str(tmp_path / "archive.db"))
    monkeypatch.setenv("FANFOLD_UPSTREAM", provider.url)
    monkeypatch.setenv("FANFOLD_PRICES_URL", provider.url)
    summariser = "--summary-model", "gpt-4o", "--summary-url", provider.url
    report = replay(path, *BUDGET, *summariser, "--log-requests", "true", "--summary-wait", "true")
    assert report["total"]["fanfold"]["folds"]
    assert (list(tmp_path.iterdir()), home.exists()) == ([path], False)
    assert provider.requests + provider.summaries + provider.probes == []


def test_with_no_path_it_finds_the_installed_clients(replay, cli, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "APPDATA", "PI_CODING_AGENT_DIR"):
        monkeypatch.delenv(name, raising=False)
    nothing = cli("replay")
    assert (nothing.status, "found no transcripts" in nothing.err) == (2, True)

    write_lines(tmp_path / ".claude/projects/-app/s1.jsonl", LINES["claude-code"]())
    write_lines(tmp_path / ".pi/agent/sessions/--app--/p1.jsonl", LINES["pi"]())
    write_lines(tmp_path / "elsewhere/sessions/2027/01/02/rollout.jsonl", LINES["codex"]())
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "elsewhere"))
    turns = [("user", "Hi"), ("assistant", "Hello")]
    with closing(goose_database(tmp_path / ".local/share/goose/sessions/sessions.db")) as db:
        goose_session(db, "g1", turns)
    (folder := tmp_path / ".local/share/rousseau").mkdir()
    messages = [{"role": role, "content": [{"kind": "text", "text": t}]} for role, t in turns]
    rousseau_database(folder / "sessions.db", 2, messages)
    export = {"info": {"id": "o1"}, "messages": LINES["opencode"]()}
    opencode_database(tmp_path / ".local/share/opencode/opencode.db", export)
    write_lines(tmp_path / ".cline/data/sessions/n1/n1.messages.json", LINES["cline"]())
    write_lines(tmp_path / ".gemini/tmp/app/chats/session-1.jsonl", LINES["gemini-cli"]())
    tasks = tmp_path / ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks"
    write_lines(tasks / "17/api_conversation_history.json", [LINES["cline"]()[0]["messages"]])
    clients = sorted(found["client"] for found in replay()["conversations"])
    assert clients == [
        "claude-code",
        "cline",
        "cline",
        "codex",
        "gemini-cli",
        "goose",
        "opencode",
        "pi",
        "rousseau",
    ]


def test_several_processes_give_what_one_does(replay, cli_process, tmp_path):
    paths = [session(60, id=id)[0].save(tmp_path / f"{id}.jsonl") for id in ("a", "b")]
    with closing(goose_database(tmp_path / "sessions.db")) as db:
        for id in "xyz":
            goose_session(db, id, [("user", id), ("assistant", "Hello")])
    together = json.loads(cli_process("replay", tmp_path, "--json").out)
    assert sorted(found["id"] for found in together["conversations"]) == [*"abxyz"]
    alone = replay(paths[0])["conversations"][0]
    assert alone in together["conversations"]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_the_report_fits_a_terminal_and_obeys_no_title(tmp_path, monkeypatch):
    claude, _ = session(120)
    claude.lines.append({"type": "custom-title", "customTitle": "\x1b]0;x\x07 " + "長い" * 40})
    monkeypatch.setenv("COLUMNS", "80")
    ours, theirs = os.openpty()
    command = [*FANFOLD, "replay", claude.save(tmp_path / "a.jsonl"), "--budgets", "6k,12k"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while piece := screen.read(4096):
                output += piece
    shown = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", output.decode())
    assert "\x1b" not in shown
    assert max(map(cell_len, shown.splitlines())) <= 80
    for part in ("Replaying 1 file", "█", "•", "would have saved", "Recommended: --budget"):
        assert part in shown


def forgetful_session(summary):
    """A client compacts for two minutes, and the next step reuses a name from before."""
    claude = Claude()
    claude.user("Never touch the billing tables, please.")
    claude.call("t1", "ls")
    claude.result("t1", "parse_invoice_v2")
    claude.user("Keep the old API working.")
    claude.clock += 118
    claude.compact(summary)
    claude.call("t2", "grep parse_invoice_v2")
    return claude


@pytest.mark.parametrize(
    ("summary", "lost", "short"),
    [
        ("We looked around.", 2, 1),
        ('They said: "never touch the billing tables,\n please". See parse_invoice_v2.', 1, 0),
        ("", None, None),
    ],
)
def test_the_clients_own_figures_stand_beside_fanfolds(replay, cli, tmp_path, summary, lost, short):
    path = forgetful_session(summary).save(tmp_path / "a.jsonl")
    total = replay(path)["total"]
    names = "minutes_waited", "lost_messages", "short_steps"
    assert [total["recorded"][name] for name in names] == [2, lost, short]
    assert [total["fanfold"][name] for name in names] == [0, 0, 0]
    shown = cli("replay", path).out
    assert re.search(rf"Your messages lost, of 2 +{lost or 'unknown'} +0\n", shown)
    assert "Yes.\nOn these transcripts" in shown and "spares you 2 minutes" in shown


def test_a_compaction_without_times_has_no_minutes(replay, tmp_path):
    lines = [line | {"timestamp": None} for line in forgetful_session("We looked.").lines]
    was = replay(write_lines(tmp_path / "a.jsonl", lines))["total"]["recorded"]
    assert (was["minutes_waited"], was["untimed_compactions"]) == (None, 1)


def test_messages_that_fanfold_loses_are_counted_too(replay, tmp_path):
    path = session(30)[0].save(tmp_path / "a.jsonl")
    assert replay(path, *BUDGET)["total"]["fanfold"]["lost_messages"] == 0
    claude = Claude()
    for step in range(30):
        claude.user(prose(600, seed=step))
        claude.reply("Noted.", written=1_500 + 620 * step)
    found = replay(claude.save(path), *BUDGET)
    assert found["total"]["fanfold"]["lost_messages"] > 15
    assert not found["verdict"]["turn_on"]
    assert "more of your messages" in found["verdict"]["drawbacks"][0]


@pytest.mark.parametrize(
    ("shape", "budget", "answer", "reason"),
    [
        ({"steps": 5}, "6k", "No", "gain you little or nothing"),
        ({"steps": 60, "compact_at": HIDDEN + 4_000}, "20k", "No", "% more"),
        ({"steps": 60, "warm": False}, "6k", "Yes", "% less"),
    ],
)
def test_the_verdict_comes_last_and_can_be_no(replay, cli, tmp_path, shape, budget, answer, reason):
    arguments = session(**shape)[0].save(tmp_path / "a.jsonl"), "--budget", budget
    verdict = cli("replay", *arguments).out.partition("Should you turn it on? ")[2]
    assert verdict.startswith(answer) and reason in verdict
    assert replay(*arguments)["verdict"]["turn_on"] == (answer == "Yes")


def test_nothing_is_quoted_for_a_client_that_gets_the_recall_tool(replay, tmp_path):
    claude, messages = Claude("s1"), []
    for turn in range(40):
        asked, said = f"What of parcel_{turn % 12}?", f"parcel_{turn % 12}: {prose(400, seed=turn)}"
        claude.user(asked)
        claude.reply(said)
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]

    def quotes(path):
        flags = [(*BUDGET, "--from-text", "--recall-automatic", on) for on in ("true", "false")]
        return replay(path, *flags[0])["total"] != replay(path, *flags[1])["total"]

    assert quotes(write_lines(tmp_path / "chat.jsonl", messages))
    assert not quotes(claude.save(tmp_path / "claude.jsonl"))
