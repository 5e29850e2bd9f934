"""`fanfold status` as a client runs it, and `fanfold here` as its plug-in does."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import httpx2
import pytest

from fanfold.status.client import PROXY_VARIABLE
from support import Call, Conversation, Reply, Usage
from support.doors import FANFOLD
from support.postgres import postgres as postgres
from support.replies import error

ODD = """--say "it's" $(touch ran) `touch ran`\nnaïve 日本"""
BYPASSED = "not through fanfold"


def claude(url, session, **headers):
    client = Conversation("messages", url, metadata={"user_id": session})
    client.headers |= {"x-claude-code-session-id": session, **headers}
    return client


def state(session, tokens=0):
    usage = {"input_tokens": 2, "cache_read_input_tokens": tokens - 2} if tokens else None
    context = {"context_window_size": 200_000, "current_usage": usage}
    return json.dumps({"session_id": session, "context_window": context})


@pytest.fixture
def status(cli_process):
    def run(given, *flags, **variables):
        done = cli_process("status", *flags, input=given, env=os.environ | variables)
        assert (done.status, done.err) == (0, "")
        return done.out

    return run


@pytest.fixture
def two(serve, provider):
    """A proxy that has seen session one fold, then session two, then a sub-agent of one."""
    proxy = serve(context_limit=8000)
    provider.script(*(Reply("Yes.", usage=Usage(tokens)) for tokens in (3200, 800, 400)))
    proxy.one = claude(proxy.url, "one").talk(30)
    proxy.two = claude(proxy.url, "two")
    proxy.one.ask("Go on.")
    proxy.two.ask("Something else.")
    claude(proxy.url, "one", **{"x-claude-code-agent-id": "a1"}).ask("Look around.")
    proxy.context.flush()
    return proxy


def test_each_session_gets_its_own_line(two, status, home):
    fresh = r"████░░░░░░ 40% 3.2k/8.0k · folds at 6.4k · \x1b\[1;32mfold 1: .*, just now\x1b\[0m\n"
    assert re.fullmatch(fresh, status(state("one", 3200)))
    assert "\x1b" not in status(state("one", 3200), NO_COLOR="1")
    second = "█░░░░░░░░░ 10% 800/8.0k · folds at 6.4k · no fold yet\n"
    assert status(state("two", 800)) == second
    assert status(state("two"), FANFOLD_DATABASE=f"sqlite:///{home}/archive.db") == second
    assert json.loads(status(state("two"), "--json"))["tokens"] == 800
    assert status(state("cleared")) == "fanfold: no request yet\n"
    for nameless in ("", "[1]", "{ half", '{"session_id": 7}'):
        assert " 400/8.0k" in status(nameless)


def test_a_session_that_goes_past_fanfold_is_told_so(two, status):
    assert BYPASSED in status(state("elsewhere", 5000))
    assert BYPASSED in status(state("two", 5000))  # resumed without fanfold
    assert BYPASSED in status(state("two", 800), CLAUDE_PROJECT_DIR="/")  # and has no base URL
    assert BYPASSED not in status(state("new"), CLAUDE_PROJECT_DIR="/", ANTHROPIC_BASE_URL=two.url)


def test_the_base_url_tells_before_any_reply_does(two, status):
    def line(given, base, **more):
        claudes = {"CLAUDE_PROJECT_DIR": "/", PROXY_VARIABLE: two.url, "ANTHROPIC_BASE_URL": base}
        return status(given, **claudes, **more)

    forked = state("forked", 5000)
    assert line(forked, f"{two.url}/anthropic") == "fanfold: no request yet\n"
    assert BYPASSED in line(forked, f"{two.url}/anthropic", CLAUDE_CODE_USE_BEDROCK="1")
    assert BYPASSED in line(state("two", 800), "https://gateway.example")
    assert " 800/" in line(state("two", 800), "http://localhost:1")  # it may be another fanfold


def test_a_request_that_got_no_reply_hides_a_bypass_only_for_a_while(two, status, provider, home):
    provider.script(error("messages", 400, "No."))
    assert two.two.user("Go on.").post().status_code == 400
    two.context.flush()
    assert BYPASSED not in status(state("two", 5000))  # as while a reply is streaming
    with closing(sqlite3.connect(home / "archive.db")) as db, db:
        db.execute("UPDATE conversations SET updated = updated - 3600")
        db.execute("UPDATE calls SET at = at - 3600")
    assert BYPASSED in status(state("two", 5000))


def test_without_an_archive_none_is_made(status, home):
    assert BYPASSED in status(state("one", 5000)) and status("") == "no conversation yet\n"
    assert not home.exists()


def test_the_archive_in_the_settings_file_is_the_one_read(serve, status, home, tmp_path):
    proxy = serve(archive=tmp_path / "a #1?.db")
    claude(proxy.url, "one").ask("Hello there.")
    proxy.stop()
    home.mkdir(exist_ok=True)
    (home / "fanfold.toml").write_text(f"database = '{proxy.archive}'")
    assert "no fold yet" in status(state("one"))


def test_an_archive_on_postgresql_gives_the_same_lines(serve, status, provider, postgres):
    proxy = serve(archive=(url := postgres.new_database()), context_limit=8000)
    provider.script(Reply("Yes.", usage=Usage(3200)))
    claude(proxy.url, "one").talk(30).ask("Go on.")
    proxy.stop()
    assert re.search("40% .*fold 1", status(state("one", 3200), FANFOLD_DATABASE=url))
    assert BYPASSED in status(state("one", 5000), FANFOLD_DATABASE=url)


def test_a_damaged_archive_is_explained(cli_process, home):
    home.mkdir()
    (home / "archive.db").write_text("not a database" * 100)
    done = cli_process("status", input=state("one"))
    assert done.status and done.err.count("\n") == 1 and "archive.db" in done.err


def test_a_pipe_that_stays_open_holds_nothing_up(two):
    for given, shown in (("", " 400/"), (state("two"), " 800/")):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*FANFOLD, "status"], text=True, **pipes) as process:
            print(given, file=process.stdin, flush=True)
            assert process.wait(60) == 0 and shown in process.stdout.read()


def test_the_line_loads_neither_the_engine_nor_the_command_line(two):
    command = [sys.executable, "-X", "importtime", "-m", "fanfold", "status"]
    done = subprocess.run(command, input=state("one"), capture_output=True, text=True)
    assert "fold 1" in done.stdout and "sqlite3" in done.stderr
    assert not re.search("click|msgspec|sqlalchemy|fanfold.settings", done.stderr)


@pytest.fixture
def order(cli_process):
    def give(session, action, text="", **more):
        given = json.dumps({"session": session, "action": action, "text": text, **more})
        done = cli_process("here", "-", input=given)
        return done.err if done.status else json.loads(done.out)["text"]

    return give


def test_an_order_reaches_its_own_session_and_never_the_last(two, order, provider):
    assert "Pinned" in order("two", "pin", ODD)
    assert "no request of this session" in order("cleared", "pin", "Lost.")
    two.one.ask("Next.")
    assert "touch ran" not in provider.last.text
    two.two.ask("Next.")
    assert all(line in provider.last.fold for line in ODD.splitlines())
    two.context.flush()
    assert order("two", "pin") == f"- {ODD}"
    assert "Unpinned" in order("two", "unpin", "--say")


@pytest.mark.parametrize("steps", [0, 2])
def test_orders_outlast_a_question_that_the_session_does_not_keep(two, order, provider, steps):
    two.two.talk(12).ask("Go on.")
    aside = two.two.fork()
    provider.script(*[Reply(calls=[Call("bash", {"command": "ls"})])] * steps)
    aside.ask("Save what is worth remembering.")
    for _ in range(steps):
        aside.results("a.txt").send()
    two.context.flush()
    order("two", "pin", "Mind the step.")
    assert "Folded" in order("two", "fold")
    two.two.ask("Next.")
    assert "Mind the step." in provider.last.fold and len(provider.last.messages) < 20


def test_an_ordered_fold_shows_until_it_is_sent_or_undone(two, order, status):
    two.two.talk(12).ask("Go on.")
    two.context.flush()
    order("two", "fold")
    assert "folds at the next request" in status(state("two"))
    assert "next request" not in status(state("one"))
    two.context.undo("last")
    assert "no fold yet" in status(state("two"))
    order("two", "fold")
    two.two.ask("Next.")
    two.context.flush()
    assert "fold 1: " in status(state("two"))


def test_a_command_finds_its_session_in_the_environment(two, cli, monkeypatch, provider):
    assert "outside a client" in cli("here", "fold").err
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "two")
    assert cli("here", "pin", "--force", "is", "banned").status == 0
    assert "would free nothing" in cli("here", "fold").out
    two.two.ask("Next.")
    assert "--force is banned" in provider.last.fold
    monkeypatch.setenv("CODEX_THREAD_ID", "one")
    assert "no telling" in cli("here", "pin", "Whose?").err


def test_the_consoles_link_opens_one_page_for_a_while(two, order, spawn, monkeypatch):
    from fanfold.console.access import signed_link

    monkeypatch.setenv("BROWSER", "true")
    url = spawn("ui", "--port", 0, "--no-browser").url
    link = order("two", "console", url=url).split()[-1]
    assert "Something else." in httpx2.get(link, follow_redirects=True).text
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda now=time.time: now() - 601)
        expired = signed_link(url, "/settings")
    for refused in (expired, re.sub(r"/c/\w+", "/settings", link), link.replace("open=", "open=9")):
        assert httpx2.get(refused, follow_redirects=True).status_code in (401, 403)
