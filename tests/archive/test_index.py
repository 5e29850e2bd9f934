"""The search index keeps up with the messages, on both databases."""

import gzip
import json
import random
import sqlite3
from contextlib import closing

import sqlalchemy as sa

from fanfold import Context
from fanfold.archive import database, tables
from fanfold.archive.search.indexing import catch_up
from fanfold.dialects.request import Request
from support import Conversation, prose


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(texts)]


def segments(context):
    return context.read(lambda db: db.execute(sa.select(tables.segments.c["start", "end"])).all())


def test_folding_indexes_nothing_and_a_search_sees_everything(context):
    view = context.prepare(Conversation("chat").user("The word is quokka.").work(20).body())
    assert view.fold
    assert not segments(context)
    assert [hit.ref for hit in context.search("quokka")] == ["m1"]
    assert segments(context) == [(0, 41)]


def test_searching_after_every_message_keeps_segments_few(context):
    texts = []
    for turn in range(20):
        texts += [f"name_{turn}_x", "Noted."]
        view = context.prepare(said(*texts[:-1]))
        assert [hit.index for hit in view.recall(f"name_{turn}_x")] == [2 * turn]
    assert len(view.recall("name", limit=50)) == 20
    assert len(segments(context)) <= 6


def test_catching_up_can_stop_and_go_on(context):
    context.conversation(context.prepare(said(*(f"word{n}x" for n in range(601)))))
    stops = iter([False, True])
    assert not catch_up(context.archive, stop=lambda: next(stops))
    assert segments(context) == [(0, 255)]
    assert catch_up(context.archive)
    assert sorted(segments(context)) == [(0, 255), (255, 510), (510, 601)]
    for position in (0, 254, 255, 600):
        assert [hit.index for hit in context.search(f"word{position}x")] == [position]


def test_a_result_keeps_its_source_across_a_segments_edge(context):
    client = Conversation("chat", system=None).talk(126, 3).user("Go.").assistant("On it.")
    context.prepare(client.tool("read", {"path": "lib/edge.py"}, "x = 1").body())
    assert {hit.index: hit.source for hit in context.search("edge.py")} == {
        254: "read lib/edge.py",
        255: "read lib/edge.py",
    }


def test_a_message_that_gains_a_block_is_indexed_again(context):
    blocks = [{"type": "text", "text": text} for text in ("quokka", "wombat")]
    assert context.prepare(said("Hi.", "Hello.", blocks[:1])).recall("quokka")
    context.prepare(said("Hi.", "Hello.", blocks))
    assert [hit.text for hit in context.search("wombat")] == ["quokka\nwombat"]
    assert len(context.search("quokka hello")) == 2


def test_another_owners_words_change_no_hit_and_no_score(context):
    view = context.prepare(said("apples and pears", "pears only", "plums"), owner="ann")
    before = context.search("apples pears", owner="ann"), view.recall("apples pears")
    context.prepare(said(*["apples apples"] * 51), owner="bob")
    assert len(context.search("apples", owner="bob", limit=99)) == 51
    assert (context.search("apples pears", owner="ann"), view.recall("apples pears")) == before


def test_among_many_conversations_the_one_match_is_found(context):
    """There are more segments than are usually opened, and the oldest has the needles."""
    needles = {
        "zebrafish": "A zebrafish.",
        "ConfigLoader": "class YamlConfigLoaderImpl",
        "studies": "One study.",
        "数据库": "我们的数据库很慢",
        "green red blue": "It went green red blue.",
        "src/red/blue.py": "/home/me/src/red/blue.py",
        "=>>": "a =>> b",
    }
    chance = random.Random(0)
    context.conversation(context.prepare(said(*needles.values())))
    for number in range(130):
        context.prepare(said(f"{number} red, blue, green src py {prose(20, chance.randrange(99))}"))
    for query, text in needles.items():
        assert context.search(query)[0].text == text


def test_a_locked_archive_is_still_searched_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0)
    with Context(archive=tmp_path / "archive.db") as context:
        conversation = context.prepare(said("quokka")).conversation
        with closing(sqlite3.connect(tmp_path / "archive.db", timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert context.search("quokka")
            assert context.search("quokka", conversation)
            assert not segments(context)


def test_the_archive_is_smaller_than_twice_its_text(tmp_path, shared):
    texts = set()
    with Context(archive=tmp_path / "archive.db", enabled=False) as context:
        for file in sorted((shared / "corpus" / "coding").glob("*.gz"))[::9]:
            messages = json.loads(gzip.decompress(file.read_bytes()))["messages"]
            request = Request.of(messages)
            texts |= {request.read(at)[0].plain().encode() for at in range(len(messages))}
            context.prepare(messages)
        assert context.search("error")
    assert (tmp_path / "archive.db").stat().st_size < 2 * sum(map(len, texts))
