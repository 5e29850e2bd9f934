"""Deleting, on both databases."""

import json
import random
from pathlib import Path

import pytest
import sqlalchemy as sa

from fanfold import Context
from fanfold.archive import tables
from fanfold.archive.folds import save_note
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
        with context.core.archive.writing() as db:
            for word in chance.choices(words, k=2500):
                save_note(db, ids[word], b"", 1, "pin", word + "x" * chance.randrange(20, 600))
        assert context.search(words[0])
        for word in words:
            assert word.encode() in files(tmp_path)
            context.delete(ids[word])
            assert word.encode() not in files(tmp_path)


def files(folder):
    return b"".join(map(Path.read_bytes, sorted(folder.glob("archive.db*"))))
