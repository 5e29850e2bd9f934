"""Upstreams and clients that misbehave below HTTP. Others go on being served."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress

import httpx2
import pytest

from support import PATHS, Conversation, Gate, Raw, wait_for
from support.replies import sse

STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
EVENT = sse({"choices": [{"delta": {"content": "Hi."}}]}, named=False)
CHUNK = b"%x\r\n%b\r\n" % (len(EVENT), EVENT)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@contextmanager
def upstream(answer):
    """A server that calls `answer` with the connection of each POST."""

    def accept():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    if connection.recv(1 << 20).startswith(b"POST"):
                        answer(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@contextmanager
def posting(proxy, client, sent=None):
    """A connection that has sent a request, or the first `sent` bytes of its body."""
    body = json.dumps(client.body()).encode()
    head = (
        f"POST {PATHS[client.dialect]} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}"
    )
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2]))) as connection:
        connection.sendall(head.encode() + b"\r\n\r\n" + body[:sent])
        yield connection


@pytest.mark.parametrize(
    "answer",
    [
        b"SSH-2.0-OpenSSH_9.9\r\n",
        bytes(range(256)),
        b"HTTP/1.1 200 OK\r\nx: " + b"x" * 100_000,
        b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{",
        b"HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n",
        STREAM + b"not a length\r\n",
    ],
    ids=lambda answer: repr(answer[-30:]),
)
def test_an_answer_that_is_not_http_is_a_502(serve, answer):
    with upstream(lambda connection: connection.sendall(answer)) as url:
        response = Conversation("chat", serve(upstream=url).url).user("Hello?").post()
    assert response.status_code == 502 and "fanfold" in response.json()["error"]["message"]


@pytest.mark.parametrize("fault", ["reset", "garbage", "silence"])
def test_a_stream_that_fails_midway_fails_for_the_client(serve, monkeypatch, fault):
    monkeypatch.setattr("fanfold.proxy.relay.READ_TIMEOUT", 1 if fault == "silence" else 900)
    arrived = threading.Event()

    def answer(connection):
        connection.sendall(STREAM + CHUNK)
        arrived.wait()
        if fault == "reset":
            return reset(connection)
        connection.sendall(b"not a length\r\n" * (fault == "garbage"))
        while connection.recv(1 << 20):  # until the proxy gives up
            pass
        return None

    with upstream(answer) as url:
        client = Conversation("chat", serve(upstream=url).url).user("Hello?")
        with client.stream() as response, pytest.raises(httpx2.RemoteProtocolError):
            for _ in response.iter_bytes():
                arrived.set()
    assert arrived.is_set()


def test_a_client_that_reads_slowly_holds_its_upstream_back(serve, provider):
    """The proxy does not take 100 MB in for it, and the stream still arrives whole."""
    proxy, event, end = serve(), sse({"text": "x" * 100_000}, named=False), Gate()
    provider.script(Raw(200, (*[event] * 1000, end)))
    with Conversation("chat", proxy.url).user("Write a lot.").stream() as response:
        for number in range(30):
            assert Conversation("chat", proxy.url).ask(f"Meanwhile, {number}?") == "Done."
        assert not end.reached.is_set()
        end.set()
        assert sum(map(len, response.iter_bytes())) == 1000 * len(event)


def test_a_client_that_stalls_or_leaves_while_sending_reaches_no_provider(serve, provider):
    proxy = serve()
    with posting(proxy, Conversation("chat").user("Never finished."), sent=20) as connection:
        assert Conversation("chat", proxy.url).ask("Meanwhile?") == "Done."
        reset(connection)
    assert Conversation("chat", proxy.url).ask("And after?") == "Done."
    assert len(provider.requests) == 2


def test_a_client_that_leaves_during_a_fold_gets_that_fold_when_it_returns(serve, provider):
    proxy = serve(context_limit=8000)
    client, left = Conversation("chat", proxy.url).user("Go.").work(30), threading.Event()
    proxy.context.subscribe(lambda _: left.wait())
    with posting(proxy, client) as connection:
        wait_for(lambda: proxy.context.conversations() and proxy.context.folds("last"))
        reset(connection)
    left.set()
    client.send()
    assert [fold.text for fold in proxy.context.folds("last")] == provider.folds
