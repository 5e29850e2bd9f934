"""Whatever an upstream answers, and in whatever pieces, the client gets it and nothing breaks."""

import json
import random

import pytest
from faults.mutations import ODD, damaged, paths, spoiled
from faults.sizes import rounds

from fanfold.dialects import DIALECTS
from fanfold.dialects.replies import Reply as Watcher
from fanfold.dialects.streaming import FRAMINGS
from support import Call, Conversation, Gate, Raw, Reply, Usage, render

REQUEST = {"model": "m", "messages": [], "input": [], "stream_options": {"include_usage": True}}
LARGEST_STORED = 2**63


def document(dialect):
    reply = Reply("Café ☕\n\ndata: no", [Call("read", {"path": "a"})])
    return render.document(dialect, reply, REQUEST, Usage(1234, 56, 1000))


def watch(dialect, pieces, streamed=True, drop_usage=False):
    reply = Watcher(DIALECTS[dialect], 200, "text/event-stream" * streamed, True, drop_usage)
    return b"".join([*map(reply.feed, pieces), reply.end()]), reply


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_stream_split_at_any_byte_reads_the_same(dialect, line_end, labelled):
    stream = b"".join(render.events(dialect, document(dialect), REQUEST)).replace(b"\n", line_end)
    drop_usage = dialect == "chat"
    whole, expected = watch(dialect, [stream], labelled, drop_usage)
    assert (expected.usage.prompt, expected.usage.output) == (1234, 56)
    assert b"prompt_tokens" not in whole if drop_usage else whole == stream
    splits = [[stream[:at], stream[at:]] for at in range(len(stream))]
    for pieces in (*splits, [bytes([byte]) for byte in stream]):
        relayed, reply = watch(dialect, pieces, labelled, drop_usage)
        assert (relayed, reply.usage) == (whole, expected.usage)


def test_bedrocks_frames_split_at_any_byte_read_the_same():
    stream = b"".join(render.frames(document("messages")))
    for at in range(len(stream)):
        reply = Watcher(DIALECTS["messages"], 200, render.FRAMES)
        assert reply.feed(stream[:at]) + reply.feed(stream[at:]) + reply.end() == stream
        assert (reply.usage.prompt, reply.usage.output) == (1234, 56)


@rounds(300, 50_000)
@pytest.mark.parametrize("kind", [*FRAMINGS, "application/json"])
def test_a_damaged_reply_is_relayed_as_it_is(kind, rounds):
    chance = random.Random(0)
    whole = {
        "text/event-stream": b"".join(render.events("responses", document("responses"), {})),
        "application/x-ndjson": b'{"message":{"content":"a"}}\n{"done":true,"eval_count":3}\n',
        "application/json": json.dumps(document("chat")).encode(),
        render.FRAMES: b"".join(render.frames(document("messages"))),
    }[kind]
    for _ in range(rounds):
        body, reply = damaged(whole, chance), Watcher(DIALECTS["chat"], 200, kind, hold=True)
        at = chance.randrange(len(body) + 1)
        assert reply.feed(body[:at]) + reply.feed(body[at:]) + reply.end() == body


@pytest.mark.parametrize("kind", [*FRAMINGS, "application/json"])
@pytest.mark.parametrize("piece", [b"x" * 1000, b": waiting\n\n" * 100], ids=["endless", "idle"])
def test_no_more_than_the_limit_is_held_back(kind, piece, monkeypatch):
    monkeypatch.setattr("fanfold.dialects.replies.MOST_HELD", 10_000)
    reply, relayed = Watcher(DIALECTS["chat"], 200, kind, hold=True), b""
    for sent in range(1, 50):
        relayed += reply.feed(piece)
        assert sent * len(piece) - len(relayed) <= 10_000
    assert relayed + reply.end() == piece * 49


@pytest.mark.parametrize("streamed", [True, False])
def test_any_value_in_a_reply_is_relayed_and_its_usage_can_be_stored(dialect, streamed):
    valid = document(dialect)
    valid["usage"]["iterations"] = [{"type": "message", "input_tokens": 5}]
    nothing_written = {**valid, "usage": {"prompt_tokens": 0}}
    for source in (valid, nothing_written):
        for path in paths(source):
            for odd in ODD:
                body = spoiled(source, path, odd)
                body = b"data: %b\n\n" % body if streamed else body
                relayed, reply = watch(dialect, [body], streamed)
                assert relayed == body
                if usage := reply.usage:
                    counts = usage.prompt, usage.output, usage.cache_read, usage.cache_write
                    assert all(0 <= n * 10**6 < LARGEST_STORED for n in counts), (path, odd)


def test_lines_that_never_make_an_event_are_read_once():
    lines = [b"x" * 99 + b"\n"] * 200_000
    assert watch("chat", lines)[0] == b"".join(lines)


@pytest.mark.parametrize("field", ["function_call", "audio", "reasoning_content", "images"])
def test_a_reply_without_text_or_usage_is_no_overflow(field):
    message = {"role": "assistant", "content": None, field: {"name": "read"}}
    body = {"choices": [{"message": message}], "usage": {"prompt_tokens": 0}}
    assert watch("chat", [json.dumps(body).encode()], streamed=False)[1].refusal is None


def test_after_any_garbage_the_next_request_is_served_and_archived(serve, provider, dialect):
    proxy = serve()
    huge = {"usage": {"prompt_tokens": 10**30, "input_tokens": 10**30, "iterations": 7}}
    answers = [
        Raw(200, bytes(range(256))),
        Raw(200, (b"data: {\xff\n\n", b"\0" * 1000)),
        Raw(200, huge),
        Raw(400, b"\xff maximum context length is 00,0 tokens"),
        Raw(503, b"<html>Busy</html>", {"content-type": "text/html"}),
    ]
    for number, answer in enumerate(answers):
        provider.script(answer)
        response = Conversation(dialect, proxy.url).user(f"Question {number}").post()
        sent = b"".join(answer.body) if isinstance(answer.body, tuple) else answer.body
        assert response.status_code == answer.status
        assert response.content == (sent if isinstance(sent, bytes) else json.dumps(sent).encode())
    provider.script(Raw(200, b"not gzip", {"content-encoding": "gzip"}))
    assert Conversation(dialect, proxy.url).user("Packed?").post().status_code == 502
    assert Conversation(dialect, proxy.url).ask("Still there?") == "Done."
    assert len(proxy.context.conversations()) == len(answers) + 2


def test_an_upstream_that_never_answers_is_a_504(serve, provider, monkeypatch):
    monkeypatch.setattr("fanfold.proxy.relay.READ_TIMEOUT", 0.2)
    impatient = serve()
    provider.script(Reply("Late.", gate=(gate := Gate())))
    response = Conversation("chat", impatient.url).user("Hello?").post()
    assert response.status_code == 504 and "no answer" in response.json()["error"]["message"]
    gate.set()
