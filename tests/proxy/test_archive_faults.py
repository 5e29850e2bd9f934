"""Restarts, crashes, and an archive that is full, locked or damaged."""

import logging
import re
import resource
import sqlite3
import sys
from contextlib import closing, suppress

import httpx2
import pytest

from fanfold.archive import database
from fanfold.engine.context import Context
from fanfold.folding.ledger import Ledger
from support import Conversation, Gate, Reply, wait_for

# Runs the command line, and dies by SIGKILL at the nth write or commit that follows a request.
DYING = """
import itertools, os, signal, sys
import sqlalchemy as sa
from fanfold.cli import main

steps, fatal, armed = itertools.count(1), int(sys.argv[1]), sys.argv[2]

def step(statement="COMMIT"):
    writes = statement.startswith(("INSERT", "UPDATE", "DELETE", "COMMIT"))
    if writes and os.path.exists(armed) and next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)

sa.event.listen(sa.Engine, "before_cursor_execute", lambda _, __, statement, *rest: step(statement))
sa.event.listen(sa.Engine, "commit", lambda _: step())
main(sys.argv[3:])
"""


def archived(home):
    """The originals and the folds' texts of the one conversation that is stored."""
    with Context(archive=home / "archive.db") as context:
        (conversation,) = context.conversations()
        originals = context.preview(conversation.id).turn.request.entries
        return [bytes(raw) for raw in originals], [f.text for f in context.folds(conversation.id)]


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
    originals, folds = archived(home)
    assert len(originals) == 61 and folds == provider.folds
    client.url = serve(context_limit=8000).url
    client.send()
    assert provider.last.raw == provider.requests[0].raw


def test_dying_at_each_write_of_a_fold_leaves_it_whole_or_absent(spawn, provider, tmp_path):
    client = Conversation("chat").user("Go.").work(30)
    for fatal in range(1, 50):
        home, armed = tmp_path / f"home{fatal}", tmp_path / f"armed{fatal}"
        flags = ["--upstream", provider.url, "--context-limit", 8000, "--port", 0]
        dying = [sys.executable, "-c", DYING, str(fatal), str(armed)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FANFOLD_HOME", str(home))
            proxy = spawn("serve", *flags, command=dying)
        client.url = proxy.url
        armed.touch()
        with suppress(httpx2.TransportError):
            client.post()
        proxy.stop()
        with Context(archive=home / "archive.db", context_limit=8000) as context:
            stored = [fold.text for c in context.conversations() for fold in context.folds(c.id)]
            assert stored == provider.folds
            view = context.prepare(client.body())
            assert view.fold.archived and stored in ([], [view.fold.text])
        assert len(archived(home)[0]) == 62
        if provider.folds:
            break
    assert fatal > 3 and provider.folds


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
