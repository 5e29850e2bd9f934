"""Deleting, on both databases."""

import gzip
import json
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from fanfold import Context
from fanfold.archive import tables
from fanfold.archive.deletion import Deletion
from fanfold.archive.folds import save_note
from fanfold.archive.records import Deleted
from support import Conversation


def test_deleting_an_owner_leaves_no_row_and_spares_the_others(context):
    body = Conversation("chat").user("The word is quokka.").work(12).body()
    for owner in ("ann", "bob"):
        view = context.prepare(body, owner=owner)
        context.observe(view, 1000)
        context.pin(view, "Keep this.")
        assert context.search("quokka", owner=owner)
    context.delete_owner("ann")
    assert not context.search("quokka", owner="ann")
    assert context.search("quokka", owner="bob")
    context.delete_owner("bob")
    left = [
        t.name
        for t in tables.metadata.sorted_tables
        if context.read(lambda db, t=t: db.execute(sa.select(t)).first())
    ]
    assert left == ["schema"]


def test_deleting_takes_descendants_and_names_who_keeps_the_text(context):
    client = Conversation("chat").talk(3, 20).user("First.")
    root = context.prepare(client.body()).conversation
    fork = client.fork(4).user("About quokkas.").assistant("Yes.").user("More.")
    child = context.prepare(fork.body()).conversation
    grandchild = context.prepare(fork.fork(6).user("And wombats.").body()).conversation
    assert context.search("wombats")
    deleted = context.delete(child)
    assert (deleted.conversations, deleted.sharing) == ([child, grandchild], [root])
    assert not context.search("quokkas wombats")


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 3), (3, 2, 0)])
def test_conversations_that_only_open_alike_are_deleted_apart(context, order):
    start = Conversation("chat", system=None).assistant("Welcome!").user("Project rules.")
    clients = [
        start.fork().user("Hi.").assistant("word0"),
        start.fork().user("Other.").assistant("word1"),
        start.fork().user("Other.").assistant("word2"),
        start.fork().user("Hi.").assistant("word3"),
    ]
    ids = {at: context.prepare(c.user("Go.").body()).conversation for at, c in enumerate(clients)}
    assert [found.parent_id for found in context.conversations()] == [None] * 4
    assert context.search("rules")
    for number in order:
        gone = ids.pop(number)
        assert context.delete(gone).conversations == [gone]
        assert not context.search(f"word{number}")
        assert len(context.search("rules")) == 1
        for at, id in ids.items():
            assert [json.loads(bytes(e)) for e in context.history(id).entries] == clients[
                at
            ].history
            assert [hit.ref for hit in context.search("rules", id)] == ["m2"]
            assert context.prepare(clients[at].body()).conversation == id


def test_nothing_deleted_stays_in_the_bytes_of_the_files(tmp_path):
    """Small rows, mixed and then deleted in turns, move between pages and leave copies there."""
    chance = random.Random(0)
    with Context(archive=tmp_path / "archive.db") as context:
        words = [f"zq{number}qz" for number in range(30)]
        ids = {w: context.prepare([{"role": "user", "content": w}]).conversation for w in words}
        with context.archive.writing() as db:
            for word in chance.choices(words, k=2500):
                save_note(db, ids[word], b"", 1, "pin", word + "x" * chance.randrange(20, 600))
        assert context.search(words[0])
        for word in words:
            assert word.encode() in files(tmp_path)
            context.delete(ids[word])
            assert word.encode() not in files(tmp_path)


def files(folder):
    return b"".join(map(Path.read_bytes, sorted(folder.glob("archive.db*"))))


@pytest.mark.parametrize("writer", [0, 1], ids=["the same program", "another"])
def test_a_cached_page_does_not_bring_an_old_copy_back(tmp_path, writer):
    path = tmp_path / "archive.db"
    with Context(archive=path) as context:
        views = [context.prepare([{"role": "user", "content": text}]) for text in "AB"]
        kept, doomed = (view.conversation for view in views)
        context.pin(kept, "Stay.")
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'notes'").fetchone()
    with open(path, "r+b") as file:  # where a row that moved to another page leaves its copy
        file.seek((page - 1) * 4096 + 1000)
        file.write(b"quokka")
    with Context(archive=path) as context, Context(archive=path) as other:
        assert other.preview(kept).fold.pins == context.preview(kept).fold.pins == ("Stay.",)
        context.delete(doomed)
        for number in range(3):
            (context, other)[writer].pin(kept, f"Pin {number}.")
    assert b"quokka" not in files(tmp_path)


CONTINUED = "This session is being continued from a previous conversation that ran out of context."


def test_a_conversation_that_continues_the_deleted_one_stays_and_is_named(context):
    reply = "The quokka's burrow is behind the third eucalyptus. " * 8
    first = Conversation("messages").user("Find it.").assistant(reply).user("More.")
    root = context.prepare(first.body()).conversation
    later = Conversation("messages").user(f"{CONTINUED}\nSummary: found.").assistant(reply)
    heir = context.prepare(later.user("Go on.").body()).conversation
    assert context.conversation(heir).parent_id == root
    assert context.descendants(root) == []
    deleted = context.delete(root)
    assert (deleted.conversations, deleted.sharing) == ([root], [heir])
    assert [(found.id, found.parent_id) for found in context.conversations()] == [(heir, None)]
    assert originals(context, heir) == later.history


def test_a_fork_that_began_after_the_question_is_spared(context):
    client = Conversation("chat", system=None).talk(4, 20).user("First.")
    root = context.prepare(client.body()).conversation
    named = context.prepare(client.fork(4).user("Named.").body()).conversation
    along = [found.id for found in context.descendants(root)]
    late = client.fork(6).user("Too late to be named.")
    spared = context.prepare(late.body()).conversation
    assert context.delete(root, along=along).conversations == [root, named]
    assert originals(context, spared) == late.history


def test_every_step_of_a_large_deletion_leaves_a_whole_archive(context):
    client = Conversation("chat", system=None).user("Fix the quokka.")
    for _ in range(6):
        root = context.prepare(client.work(5).body()).conversation
    fork = client.fork(11).assistant("Otherwise.").user("Yes.")
    kept = context.prepare(fork.body()).conversation
    assert context.folds(root) and context.search("quokka")
    erasure, lengths = Deletion([root]), []
    *steps, last = context.read(lambda db: list(erasure.steps(db, 100_000)))
    for step in steps:
        context.write(step)
        lengths.append(length := context.conversation(root).length)
        assert originals(context, root) == client.history[:length]
        assert originals(context, kept) == fork.history
        assert all(fold.length <= length for fold in context.folds(root))
        assert context.search("quokka", root) and context.preview(root).messages
    assert len(set(lengths)) > 4
    context.write(last)
    assert erasure.deleted == Deleted([root], [kept])
    assert originals(context, kept) == fork.history


def test_prune_spares_a_conversation_that_is_used_while_it_runs(context):
    client = Conversation("chat").user("Hello.")
    id = context.prepare(client.body()).conversation
    erasure = Deletion([id], idle_since=time.time())
    assert context.prepare(client.assistant("Hi.").user("Back.").body()).conversation == id
    assert context.conversation(id).length == 3
    assert not context._core.delete(erasure).conversations and context.conversation(id)


def test_a_reply_that_ends_after_another_program_s_deletion_stores_nothing(context, open_context):
    client = Conversation("chat").user("The word is quokka.")
    view = context.prepare(client.body())
    open_context().delete(view.conversation)
    context.observe(view, 1000)
    assert not context.conversations()
    assert context.prepare(client.assistant("Yes.").user("Again.").body()).conversation


@pytest.mark.parametrize("released", [False, True])
def test_the_file_gives_its_room_back(tmp_path, released):
    path = tmp_path / "archive.db"
    if released:
        packed = Path(__file__).parent / "released/version-1.db.gz"
        path.write_bytes(gzip.decompress(packed.read_bytes()))
    text = random.Random(0).randbytes(3_000_000).hex()
    with Context(archive=path, enabled=False) as context:
        context.delete(context.prepare([{"role": "user", "content": text}]))
        assert len(files(tmp_path)) < 1_000_000


def originals(context, id):
    return [json.loads(bytes(entry)) for entry in context.history(id).entries]
