"""Storing histories, on both databases."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from fanfold import Context
from fanfold.archive import tables
from fanfold.archive.database import Archive
from fanfold.errors import ArchiveError, InputError, NewerArchiveError
from support import Conversation


def exported(context, which):
    return [json.loads(bytes(entry)) for entry in context.history(which).entries]


def rows(context, table):
    return context.read(lambda db: db.scalar(sa.select(sa.func.count()).select_from(table)))


def at_once(count, work):
    ready = threading.Barrier(count)

    def run(number):
        ready.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_a_history_comes_back_exactly_and_is_stored_once(open_context, dialect):
    client = Conversation(dialect, system=None).user("Start.").work(12)
    first = open_context().prepare(client.body())
    later = open_context()
    second = later.prepare(client.work(2).body())
    assert first.fold
    assert second.conversation == first.conversation
    assert exported(later, second) == client.history
    assert rows(later, tables.messages) == len(client.history)


@pytest.mark.parametrize("length", [249, 501, 2251])
def test_many_messages_are_stored_at_once_though_they_repeat(open_context, length):
    roles = ("user", "assistant")
    history = [{"role": roles[at % 2], "content": f"{at % 100} %s ?"} for at in range(length)]
    context = open_context(budget=0)
    assert exported(context, context.prepare(history)) == history
    assert rows(context, tables.originals) == 100 + 1  # with the envelope


def test_a_fork_shares_its_parents_messages(context):
    client = Conversation("chat", system=None).talk(4, 20).user("Left.")
    parent = context.prepare(client.body()).conversation
    fork = client.fork(4).user("Right.")
    child = context.conversation(context.prepare(fork.body()))
    assert (child.parent_id, child.relation, child.shared) == (parent, "fork", 4)
    assert exported(context, child.id) == fork.history
    assert rows(context, tables.messages) == len(client.history) + 1


def test_servers_that_start_and_fold_at_once_agree(open_context):
    body = Conversation("chat").user("Start.").work(20).body()

    def serve(_):
        view = open_context().prepare(body)
        return view.conversation, view.fold.handle, view.fold.archived

    [(conversation, _, archived)] = set(at_once(4, serve))
    assert archived
    assert [found.id for found in open_context().conversations()] == [conversation]


def test_servers_that_file_many_owners_and_forks_at_once_lose_nothing(open_context):
    servers = [open_context() for _ in range(3)]
    start = Conversation("chat", system=None).talk(3, 20)

    def serve(number):
        for owner in ["ann", "bob", "cy"][:: 1 if number % 2 else -1]:
            servers[number].prepare(start.fork().user(f"Branch {number}.").body(), owner=owner)
        servers[number].flush()

    at_once(3, serve)
    for owner in ("ann", "bob", "cy"):
        histories = [
            servers[0].history(c.id, owner=owner) for c in servers[0].conversations(owner=owner)
        ]
        assert [len(history.entries) for history in histories] == [7, 7, 7]
        assert len({bytes(history.entries[-1]) for history in histories}) == 3


def test_nul_is_text_like_any_other(open_context):
    context, odd = open_context(), "a\0b \uffff0 \uffff"
    client = Conversation("chat", system=None, model="m\0").user(f"Keep {odd}").work(12)
    view = context.prepare(client.body())
    context.observe(view, 2000)
    context.pin(view, odd)
    other = open_context()
    assert other.conversation("last").model == "m\0"
    assert other.prepare(client.work(1).body()).fold.pins == (odd,)
    assert exported(other, "last") == client.history
    assert other.search("a\0b")[0].text == f"Keep {odd}"


def test_usage_and_events_come_back(open_context):
    context = open_context(context_limit=3_000_000_000)
    view = context.prepare(Conversation("chat").user("Start.").work(12).body())
    context.observe(view, 1234)
    context.close()
    other = open_context(cost_tracking=False)
    assert other.conversation("last").window == 3_000_000_000
    assert [type(event).__name__ for event in other.events("last")] == ["Compacted"]
    total = other.usage("last").total
    assert (total.calls, total.input, type(total.input)) == (1, 1234, int)


def test_the_commands_work_on_either_database(context, database, cli, monkeypatch):
    monkeypatch.setenv("FANFOLD_DATABASE", database)
    monkeypatch.setenv("FANFOLD_OFFLINE", "1")
    view = context.prepare(Conversation("chat").user("A quokka.").work(12).body())
    context.observe(view, 1234)
    context.close()
    for command in ("list", "show last", "export last", "search quokka", "usage", "usage --json"):
        result = cli(*command.split())
        assert (result.status, result.err) == (0, "")
        assert re.search("quokka|1,?234|1.2k", result.out)
    assert view.conversation in cli("delete", "last", "--yes").out


def test_a_newer_archive_is_refused_by_name(context, database):
    with context.archive.writing() as db:
        db.execute(tables.schema.update().values(version=99))
    with pytest.raises(NewerArchiveError, match="version 99"):
        Context(archive=database)


@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/x", "postgres://me:hunter2@x:port/"])
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(InputError) as refusal:
        Archive(url)
    assert "hunter2" not in str(refusal.value)


def test_postgresql_may_stop_and_come_back(postgres):
    with Context(archive=f"{postgres.new_database()}?password=hunter2") as context:
        conversation = context.prepare([{"role": "user", "content": "Hello."}]).conversation
        postgres.stop()
        try:
            with pytest.raises(ArchiveError) as failure:
                context.conversations()
        finally:
            postgres.start()
        assert "hunter2" not in str(failure.value)
        assert context.conversation("last").id == conversation
