"""Restarts, crashes, and an archive that is full, locked or damaged."""

import json
import logging
import re
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from fanfold.archive import database
from fanfold.engine import Context
from fanfold.folding.ledger.writer import Ledger
from fanfold.folding.types import Narrative
from support import Conversation, Gate, Reply, wait_for

# Folds one request in a new process again and again. The nth dies by SIGKILL at its nth write.
DYING = """
import itertools, json, os, signal, sys
import sqlalchemy as sa
from fanfold.engine import Context
from fanfold.models.tokens import count_text

def step(statement="COMMIT"):
    if statement.startswith(("INSERT", "UPDATE", "DELETE", "COMMIT")) and next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

request = json.load(sys.stdin)
count_text("load the vocabulary once")
for fatal in itertools.count(1):
    if not os.fork():
        context = Context(archive=f"{sys.argv[1]}/{fatal}.db", context_limit=8000)
        steps = itertools.count(1)
        sa.event.listen(sa.Engine, "before_cursor_execute", lambda _, __, text, *rest: step(text))
        sa.event.listen(sa.Engine, "commit", lambda _: step())
        context.prepare(request)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def originals(context):
    (conversation,) = context.conversations()
    return [json.loads(bytes(raw)) for raw in context.history(conversation.id).entries]


def test_a_restart_changes_nothing(serve, provider, dialect):
    first = serve(context_limit=8000)
    client = Conversation(dialect, first.url).user("Go.").loop(provider, 25, thinking="Hm.")
    client.post()
    before = provider.last
    first.stop()
    client.url = serve(context_limit=8000).url
    client.post()
    assert before.fold and provider.last.raw == before.raw


def test_two_proxies_on_one_archive_send_the_same_folds(serve, provider, dialect):
    urls = [serve(context_limit=8000).url for _ in range(2)]
    client = Conversation(dialect).user("Go.")
    for step in range(45):
        client.url = urls[step % 2]
        client.loop(provider, 1, thinking="Hm.")
    assert 2 <= len(provider.folds) <= 4 and len(provider.requests) == 45


def test_a_fold_is_on_disk_by_the_time_the_provider_sees_it(serve_process, serve, provider, home):
    proxy = serve_process("--context-limit", 8000)
    client = Conversation("messages", proxy.url).user("Go.").work(30)
    provider.script(lambda _: proxy.kill() or Reply(gate=Gate()))
    with pytest.raises(httpx2.TransportError):
        client.post()
    assert re.search(r"Auto-compacted context: [\d,]+ → [\d,]+ tokens \(\d+% red", proxy.log)
    assert str(home) in proxy.log
    with Context(archive=home / "archive.db") as context:
        assert originals(context) == client.history
        assert [fold.text for fold in context.folds("last")] == provider.folds
    client.url = serve(context_limit=8000).url
    client.send()
    assert provider.last.raw == provider.requests[0].raw


def test_dying_at_each_write_of_a_fold_leaves_it_whole_or_absent(tmp_path):
    request = Conversation("chat").user("Go.").work(30).body()
    command = [sys.executable, "-c", DYING, tmp_path]
    subprocess.run(command, input=json.dumps(request), text=True, check=True)
    outcomes = []
    for path in tmp_path.glob("*.db"):
        with Context(archive=path, context_limit=8000) as context:
            stored = [fold for c in context.conversations() for fold in context.folds(c.id)]
            outcomes.append(len(stored))
            if stored:
                assert originals(context) == request["messages"]
            view = context.prepare(request)
            assert view.fold.archived and stored in ([], [view.fold])
            assert originals(context) == request["messages"]
    assert outcomes.count(0) > 3 and 1 in outcomes


def carries_on(client, provider):
    """Requests get their answers and their folds, and the folds promise no originals."""
    client.user("Port the parser.").loop(provider, 45, thinking="Hm.")
    assert 2 <= len(provider.folds) <= 4 and len(provider.requests) == 45
    assert all("Port the parser." in fold for fold in provider.folds)
    assert not re.search(r"handle|\bm\d+\b", provider.last.fold)


def test_a_damaged_archive_is_logged_once_and_left_as_it_is(connect, provider, home, logged):
    home.mkdir()
    (home / "archive.db").write_bytes(damage := b"not a database " * 999)
    carries_on(connect("messages"), provider)
    assert len(logged("archive", logging.WARNING)) == 1
    assert (home / "archive.db").read_bytes() == damage


def test_an_archive_that_loses_a_table_is_logged_once(connect, provider, home, logged):
    client = connect("messages")
    with closing(sqlite3.connect(home / "archive.db")) as db:
        db.execute("DROP TABLE folds")
    carries_on(client, provider)
    assert len(logged("archive", logging.WARNING)) == 1


def test_a_locked_archive_is_logged_once_and_catches_up(serve, provider, home, logged, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.05)
    proxy = serve(context_limit=8000)
    with closing(sqlite3.connect(home / "archive.db")) as db:
        db.execute("BEGIN EXCLUSIVE")
        carries_on(Conversation("messages", proxy.url), provider)
    assert len(logged("archive", logging.WARNING)) == 1
    assert wait_for(proxy.context.conversations)[0].length == 89


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_logged_once(serve_process, provider):
    proxy = serve_process("--context-limit", 8000)
    client = Conversation("messages", proxy.url)
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (8000, 8000))  # room for the log alone
    carries_on(client, provider)
    assert proxy.log.count("can't be used") == 1 and "Traceback" not in proxy.log


def test_a_fault_in_folding_does_not_fail_the_request(client, provider, caplog, monkeypatch):
    monkeypatch.setattr(Ledger, "write", lambda *_: 1 / 0)
    assert client.talk(22).user("Go on.").post().status_code == 200
    assert provider.last.json == client.body() and "ZeroDivisionError" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("folds_first", [False, True])
def test_a_pin_after_a_narrative_that_could_not_be_saved(tmp_path, monkeypatch, folds_first):
    monkeypatch.setattr(database, "LOCK_WAIT", 0)
    path, client = tmp_path / "archive.db", Conversation("chat").user("Fix the importer.")
    with Context(archive=path, budget=4000) as context, Context(archive=path) as person:
        view = context.prepare(client.work(4).body())
        id = view.conversation
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            view._pipeline.recorder.save_narrative(
                view._pipeline.snapshot.history, Narrative("The importer is half done.", 3)
            )
        context.archive_works()
        if folds_first:
            assert "half done" in context.prepare(client.work(20).body()).fold.text
        person.pin(id, "The deadline is Friday.")
        assert "The deadline is Friday." in context.prepare(client.work(20).body()).fold.text
