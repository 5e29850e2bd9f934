"""The quick ways through the engine miss nothing, and one request never holds up the others."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fanfold import Context
from fanfold.engine import ledgers, writer
from fanfold.folding.ledger.writer import Ledger
from fanfold.models import tokens
from support import Conversation, Gate, Reply, prose, wait_for


@pytest.mark.parametrize("then", ["goes on", "forks", "restarts"])
def test_a_small_request_gets_a_pin_from_another_program(serve, provider, dialect, then):
    proxy = serve()
    client = Conversation(dialect, proxy.url)
    client.ask("Hello.")
    client.ask("Go on.")
    id = proxy.context.conversation("last").id
    with Context(archive=proxy.archive) as other:
        other.pin(id, "Never touch the billing tables.")
    if then == "restarts":
        client.url = serve().url
        Conversation(dialect, client.url).ask("Another conversation comes first.")
    elif then == "forks":
        client.fork().ask("One way.")
    client.ask("And now?")
    assert "Never touch the billing tables." in provider.last.text


def test_a_small_request_finds_a_fold_that_another_server_made(serve, provider, dialect):
    client = Conversation(dialect, serve(trigger_messages=8).url)
    client.talk(6, tokens=700).ask("Go on.")
    assert (fold := provider.last.fold)
    client.url = serve().url
    Conversation(dialect, client.url).ask("Another conversation comes first.")
    client.ask("And now?")
    assert provider.last.fold == fold


@pytest.mark.parametrize("later", [0, 400])
def test_a_fold_is_found_in_a_history_of_many_messages(connect, provider, dialect, later):
    client = connect(dialect, context_limit=20_000, summary_enabled=False)
    provider.window = None
    client.talk(400, tokens=40).ask("Go on.")
    assert (fold := provider.last.fold)
    client.url = connect(dialect, context_limit=200_000).url
    client.talk(later, tokens=5).ask("And now?")
    assert provider.last.fold == fold


def test_a_request_that_takes_long_to_count_holds_up_no_other(serve, provider, monkeypatch):
    gate, count_item, stuck = Gate(), tokens.count_item, threading.Lock()

    def slowly(item):
        if "SLOW" in item.plain() and stuck.acquire(blocking=False):
            gate.reached.set()
            gate.wait()
        return count_item(item)

    monkeypatch.setattr(tokens, "count_item", slowly)
    url = serve(context_limit=8000).url
    slow = Conversation("chat", url).talk(30).user("SLOW")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slow.send)
        try:
            assert gate.reached.wait(60)
            Conversation("chat", url).ask("Something small.")
            Conversation("chat", url).user("Something large.").talk(30).ask("Go on.")
            assert provider.last.fold and not waiting.done()
        finally:
            gate.set()


def test_a_crowd_keeps_few_ledgers_and_loses_nothing_by_it(serve, provider, monkeypatch):
    monkeypatch.setattr(ledgers, "MOST_LEDGERS", 1)
    forgotten, clear = [], ledgers.LedgerSlot.clear
    monkeypatch.setattr(ledgers.LedgerSlot, "clear", lambda slot: forgotten.append(clear(slot)))
    url = serve(context_limit=8000, summary_enabled=False).url
    clients = [Conversation("chat", url).user(f"Always use port {n}.") for n in (7001, 7002)]
    for client in clients:
        client.work(30).send()
    first = provider.last.fold
    wait_for(lambda: forgotten)
    clients[-1].user(prose(20)).work(30).send()
    assert provider.last.fold != first and "Always use port 7002." in provider.last.fold


@pytest.mark.parametrize("fails", [False, True])
def test_a_long_history_is_filed_whole_before_its_fold_is_sent(serve, provider, monkeypatch, fails):
    """It is filed on another thread, and here that is the slower of the two."""
    written, write, file = threading.Event(), Ledger.write, writer.save_history

    def late(db, filing):
        assert written.wait(60)
        if fails:
            raise OSError("No space left on device")
        return file(db, filing)

    def count_filed(_):
        with closing(sqlite3.connect(proxy.archive)) as db:
            return Reply(str(db.execute("SELECT count(*) FROM messages").fetchone()[0]))

    monkeypatch.setattr(Ledger, "write", lambda *given: (write(*given), written.set())[0])
    monkeypatch.setattr(writer, "save_history", late)
    proxy = serve(context_limit=8000, summary_enabled=False)
    provider.script(count_filed)
    filed = Conversation("chat", proxy.url).talk(400, tokens=40).ask("Go on.")
    assert (filed, "fold-" in provider.last.fold) == (("0", False) if fails else ("801", True))


def test_a_small_turn_is_counted_only_in_the_background(serve, provider, monkeypatch):
    proxy, threads, count = serve(), set(), tokens.count_text

    def counting(text):
        threads.update([threading.current_thread().name] * ("Hello" in text))
        return count(text)

    def stored():
        with closing(sqlite3.connect(proxy.archive)) as db:
            return db.execute(
                "SELECT calls.due, conversations.due FROM calls, conversations"
            ).fetchone()

    monkeypatch.setattr(tokens, "count_text", counting)
    Conversation("chat", proxy.url).ask("Hello.")
    of_call, of_conversation = wait_for(stored)
    assert of_call == of_conversation > 0
    assert threads == {"fanfold-worker"}
