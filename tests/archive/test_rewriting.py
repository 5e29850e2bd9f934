"""Rewritten histories in the archive, through the library and on both databases."""

import itertools
import json
import random
from pathlib import Path

import pytest

from fanfold import Context
from fanfold.archive import tables
from support import Conversation, prose
from support.rewriters import REWRITES, Rewriter, sliding

PIN = "Amounts are in euros."


def step(client, tag):
    if client.history:
        client.assistant(f"{tag} {prose(30, tag)}").user(f"Read {tag}.")
        client.tool("read", {"path": tag}, f"result{tag} {prose(30)}").assistant(f"Read {tag}.")
    return client.user(f"What about {tag}?").body()


def exported(context, which):
    return [json.loads(bytes(entry)) for entry in context.history(which).entries]


@pytest.mark.parametrize("name", REWRITES)
def test_servers_take_turns_with_one_conversation(open_context, name):
    servers, client = [open_context(), open_context()], Rewriter("chat", rewrite=REWRITES[name])
    id = servers[0].prepare(step(client, "first")).conversation
    servers[1].pin(id, PIN)
    for turn, server in zip(range(12), itertools.cycle([*servers, servers[1]])):
        view = server.prepare(body := step(client, f"t{turn}"))
        assert view.conversation == id and view.fold.pins == (PIN,)
        assert exported(servers[0], id) == body["messages"]
        assert servers[0].preview(id).fold.pins == (PIN,)
    assert len(servers[0].conversations()) == 1


@pytest.mark.parametrize("name", REWRITES)
def test_a_context_in_memory_keeps_one_conversation(name):
    context, client = Context(), Rewriter("messages", rewrite=REWRITES[name])
    context.pin(first := context.prepare(step(client, "first")), PIN)
    views = [context.prepare(step(client, f"t{turn}")) for turn in range(20)]
    assert all(view.fold.pins == (PIN,) for view in views)
    assert [found.id for found in context.conversations()] == [first.conversation]


def test_what_slid_out_can_be_searched_and_goes_with_its_conversation(context, database):
    client = Rewriter("chat", rewrite=sliding)
    views = [context.prepare(step(client, f"quokka{turn}")) for turn in range(12)]
    assert context.search("resultquokka2")[0].text.startswith("resultquokka2 ")
    assert not views[-1].recall("resultquokka2")
    assert context.prune(3600).conversations == []
    assert context.delete("last").conversations == [views[-1].conversation]
    assert context.read(lambda db: db.execute(tables.originals.select()).all()) == []
    if context.archive.path:
        files = Path(database).parent.iterdir()
        assert not any(b"quokka" in path.read_bytes() for path in files)


@pytest.mark.parametrize("seed", range(3))
def test_forks_rewrites_and_deletions_leave_every_history_whole(open_context, seed):
    rng, context = random.Random(seed), open_context(budget=0)
    clients, sent = [Conversation("chat", system=None)], {}
    for turn in range(50):
        client, move = rng.choice(clients), rng.random()
        questions = [at for at, entry in enumerate(client.history) if entry["role"] == "user"]
        if move < 0.2 and questions:
            clients.append(client := client.fork(rng.choice(questions) + 1))
        elif move < 0.5 and questions:
            client.history[rng.choice(questions)] = {"role": "user", "content": f"Edit {turn}."}
        elif move < 0.6 and questions:
            del client.history[: rng.choice(questions)]
        elif move < 0.65 and sent:
            for gone in context.delete(rng.choice(list(sent))).conversations:
                del sent[gone]
        elif move < 0.75:
            context = open_context(budget=0)
        body = step(client, f"t{turn}")
        sent[context.prepare(body).conversation] = body["messages"]
        assert {id: exported(context, id) for id in sent} == sent
        assert f"t{turn}" in context.search(f"t{turn}", "last")[0].text
