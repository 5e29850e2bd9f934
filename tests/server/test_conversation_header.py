"""Responses say which conversation they belong to, before it has been stored."""

import json
import random
import zlib

import pytest

import fanfold
from support import Conversation, prose, wire
from support.team import TeamServer

HEADER = "x-fanfold-conversation"


def said(talk, text=None, **fields):
    """Sends a question, adds an answer of its own, and returns the announced id."""
    response = (talk.user(text) if text else talk).post(**fields)
    assert response.status_code == 200
    talk.assistant(prose(40, zlib.crc32(json.dumps(talk.history).encode())))
    return response.headers.get(HEADER)


@pytest.mark.parametrize("stream", [False, True])
def test_the_id_lasts_from_the_first_reply_over_folds_and_restarts(serve, dialect, stream):
    settings = {"budget": 3000, "summary": {"enabled": False}}
    proxy = serve(**settings)
    talk = Conversation(dialect, proxy.url, stream=stream)
    ids = {said(talk, "Read them."), said(talk.user("Go.").work(20)), said(talk, "And?")}
    assert ids == {stored.id for stored in proxy.context.conversations()}
    proxy.stop()
    talk.url = serve(**settings).url
    assert ids == {said(talk, "Still there?")}


@pytest.mark.parametrize("archive", ["on disk", "in memory", "with restarts"])
@pytest.mark.parametrize("seed", range(10))
def test_every_id_is_that_of_a_conversation_with_this_history(serve, archive, seed):
    """Among chats that open alike, retries, rewinds and forks. Only the end reads the archive."""
    chance, given = random.Random(seed), []
    proxy = serve(archive=None) if archive == "in memory" else serve()
    talks = [Conversation("chat")]
    for _ in range(40):
        if archive == "with restarts" and chance.random() < 0.1:
            proxy.stop()
            proxy = serve()
        talk = chance.choice(talks)
        if chance.random() < 0.4:
            talks.append(talk := talk.fork(2 * chance.randint(0, len(talk.history) // 2)))
        talk.url = proxy.url
        given.append((said(talk, chance.choice(["Hi", "Where is my order?"])), talk.history[:-1]))
    for id, history in given:
        stored = proxy.context.history(id)
        assert json.loads(stored.encode(stored.entries))["messages"][1:][: len(history)] == history


def test_an_edit_is_kept_as_a_branch_even_if_its_words_were_said_before(serve, dialect):
    proxy = serve()
    talk = Conversation(dialect, proxy.url)
    first = {said(talk, "Go on."), said(talk, "Why?"), said(talk, "Go on.")}
    edited = said(talk.fork(-2), "Stop.")
    assert {stored.id for stored in proxy.context.conversations()} == {*first, edited} != first


def test_a_title_call_has_no_id(serve):
    talk = Conversation("chat", serve().url, tools={}, system="You are a title generator.")
    assert said(talk, "Generate a title for this conversation:\nHello") is None


def test_the_team_server_gives_it(provider, home, request):
    server = TeamServer(home / "archive.db", upstream=provider.url)
    request.addfinalizer(server.stop)
    id = said(server.member.conversation(), "Hello")
    assert server.context.conversation(id, owner=server.member.person.owner).id == id


@pytest.mark.parametrize("stream", [False, True])
def test_a_user_of_http_client_gets_the_id_and_recalls_by_the_handle(provider, stream):
    client = fanfold.http_client(budget=3000, owner="ada", summary={"enabled": False})
    talk = Conversation("chat").user("The word is quokka.")
    url = provider.url + wire.PATHS["chat"]
    first = client.post(url, json=talk.body(stream=stream)).headers[HEADER]
    assert client.post(url, json=talk.work(20).body(stream=stream)).headers[HEADER] == first
    [fold] = client.context.folds(first, owner="ada")
    assert fold.handle in provider.last.fold
    assert "quokka" in client.context.recall(fold.handle, {"ref": "m1"}, owner="ada")
    with pytest.raises(fanfold.InputError, match="for the owner 'local'"):
        client.context.recall(fold.handle, {"ref": "m1"})
