"""HTTP in and out: routes, headers, encodings, streams, and callers that leave."""

import gzip
import json
import logging
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx2
import pytest

from fanfold.proxy import relay
from support import PATHS, Conversation, Gate, Provider, Raw, Reply, error, render, wait_for
from support.conversation import KEY, http
from support.provider import zstd

ENCODINGS = {"gzip": gzip.compress, "zstd": zstd.compress}
MEGABYTE = 1 << 20


def post(client, content, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    url = client.url + PATHS[client.dialect]
    return http.post(url, content=content, headers=client.headers | headers)


def connection(url):
    return HTTPConnection(url.removeprefix("http://"), timeout=60)


def is_error_of(dialect, body):
    return bool(body["error"]["message"]) and (body.get("type") == "error") == (
        dialect == "messages"
    )


@pytest.mark.parametrize("turns", [1, 30])
def test_headers_and_the_query_reach_the_provider(client, provider, turns):
    sent = {
        "anthropic-beta": "a,b",
        "x-api-key": "k",
        "openai-project": "p",
        "x-novel": "ü".encode(),
    }
    client.headers |= sent | {"user-agent": "agent/1", "connection": "x-hop", "x-hop": "1"}
    assert client.talk(turns).user("Hi.").post("?beta=true&x=a%2Fb+c").status_code == 200
    got = provider.last.headers
    assert provider.last.path == PATHS[client.dialect] + "?beta=true&x=a%2Fb+c"
    assert all(got[name] == sent[name] for name in sent if name != "x-novel")
    assert got["x-novel"].encode("latin-1") == sent["x-novel"]
    assert (got["authorization"], got["user-agent"]) == (f"Bearer {KEY}", "agent/1")
    assert got["host"] == provider.url.removeprefix("http://") and "x-hop" not in got


@pytest.mark.parametrize("streamed", [False, True])
def test_a_429_reaches_the_client_with_its_headers(client, provider, dialect, streamed):
    headers = {"retry-after": "7", "x-ratelimit-remaining-tokens": "0", "x-should-retry": "true"}
    provider.script(answer := error(dialect, 429, "Slow down.", "rate_limit_error", headers))
    response = client.talk(30).user("Hi.").post(stream=streamed)
    assert (response.status_code, response.content) == (429, json.dumps(answer.body).encode())
    assert headers.items() <= dict(response.headers).items() and len(provider.requests) == 1


def test_cookies_are_relayed_and_never_kept(connect, provider):
    provider.script(Reply("Hi.", headers={"set-cookie": ["a=1", "b=2"]}))
    client = connect("chat").user("Hi.")
    with httpx2.Client(trust_env=False) as browser:
        response = browser.post(client.url + PATHS["chat"], json=client.body())
    assert response.headers.get_list("set-cookie") == ["a=1", "b=2"]
    client.send()
    assert "cookie" not in provider.last.headers


def test_a_redirect_is_the_clients_to_follow(connect, provider):
    provider.script(Raw(307, b"", {"location": f"{provider.url}/elsewhere"}))
    assert connect("chat").user("Hi.").post().status_code == 307
    assert "/elsewhere" not in [probe.path for probe in provider.probes]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_compressed_body_is_folded_and_sent_plain(client, provider, encoding):
    body = json.dumps(client.talk(30).user("Hi.").body()).encode()
    two_frames = ENCODINGS[encoding](body[:999]) + ENCODINGS[encoding](body[999:])
    assert post(client, two_frames, content_encoding=encoding).status_code == 200
    assert provider.last.fold and "content-encoding" not in provider.last.headers


@pytest.mark.parametrize("encoding", [*ENCODINGS, "br"])
@pytest.mark.parametrize("damaged", [False, True])
def test_a_compressed_body_that_needs_no_fold_or_is_unreadable_goes_as_it_came(
    client, provider, encoding, damaged
):
    provider.strict, provider.window, provider.default = False, None, Raw(200, {})
    body = ENCODINGS.get(encoding, bytes)(json.dumps(client.user("Hi.").body()).encode())
    body = body[:-9] if damaged else body
    assert post(client, body, content_encoding=encoding).status_code == 200
    assert (provider.last.raw, provider.last.headers["content-encoding"]) == (body, encoding)


def test_a_chunked_body_is_folded(client, provider):
    body = json.dumps(client.talk(30).user("Hi.").body()).encode()
    assert post(client, iter([body[:100], body[100:]])).status_code == 200
    assert provider.last.fold


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"not json",
        b"\xff\xfe{\x00",
        b"null",
        b"[]",
        b'{"messages": [{"role": "user", "content": "cut of',
        b'{"messages": [{"role": "user", "content": "\xff"}], "input": ["\xff"]}',
        b'{"messages": 7, "input": 7}',
        b'{"messages": [], "input": []}',
        b'{"messages": [null], "input": [null]}',
        b'{"messages": [{"role": "narrator"}], "input": [{"role": "narrator"}]}',
        b'{"messages": [{"role": "system", "content": "x"}], "input": [{"role": "system"}]}',
        b'{"model": 5, "tools": 5, "thread": 5, "resumption": 5, "max_tokens": "5",'
        b' "messages": [{"role": "user", "content": 5}], "input": [{"role": "user"}]}',
        b'{"messages": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_body_that_cannot_be_parsed_goes_upstream_untouched(client, provider, body):
    provider.strict, provider.window, provider.default = False, None, Raw(400, b"Their words.")
    assert post(client, body).content == b"Their words."
    assert [request.raw for request in provider.requests] == [body]


def test_a_declared_length_over_the_limit_is_refused_before_the_body(client, provider, dialect):
    link = connection(client.url)
    link.request("POST", PATHS[dialect], b"{", {"content-length": str(257 * MEGABYTE)})
    response = link.getresponse()
    assert response.status == 413 and is_error_of(dialect, json.load(response))
    link.close()
    assert not provider.requests


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_body_that_decodes_to_over_the_limit_is_refused(connect, provider, encoding):
    body = ENCODINGS[encoding](b" " * MEGABYTE) * 1000
    response = post(connect("messages"), body, content_encoding=encoding)
    assert response.status_code == 413 and is_error_of("messages", response.json())
    assert "256 MB" in response.text and not provider.requests


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example:80"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1234"}, 200),
        ({"host": "[::1]:1234"}, 200),
        ({"origin": "http://localhost:3000"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused(connect, provider, headers, status):
    client = connect("chat").user("Hi.")
    client.headers |= headers
    assert client.post().status_code == status
    assert len(provider.requests) == (status == 200)


def test_a_websocket_upgrade_gets_426(connect, provider):
    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    assert http.get(connect("responses").url + "/v1/responses", headers=headers).status_code == 426
    assert not provider.probes


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "DELETE"])
def test_unknown_paths_pass_through(connect, provider, method):
    provider.routes["/v1/files/a%2Fb"] = Raw(201, b"\x00\xff", {"x-request-id": "r1"})
    body = b"\xff--upload--" if method.startswith("P") else b""
    response = http.request(method, connect("chat").url + "/v1/files/a%2Fb?x=1", content=body)
    assert (response.status_code, response.headers["x-request-id"]) == (201, "r1")
    assert response.content == (b"" if method == "HEAD" else b"\x00\xff")
    assert [(r.method, r.path, r.raw) for r in provider.probes] == [
        (method, "/v1/files/a%2Fb?x=1", body)
    ]


def test_a_path_goes_only_where_it_was_told_to(serve, provider):
    with Provider() as other:
        named = {"openai": provider.url, "anthropic": provider.url, "mine": f"{other.url}/api/v1"}
        url = serve(upstream=None, upstreams=named).url
        lost = Conversation("chat", url).user("Hi.").post()
        assert lost.status_code == 404 and "--upstream" in lost.text and "/mine/" in lost.text
        assert not provider.requests and not other.requests
        Conversation("chat", f"{url}/mine").ask("Hi.")
        Conversation("messages", f"{url}/anthropic").ask("Hi.")
        assert [request.path for request in other.requests] == ["/api/v1/chat/completions"]
        assert [request.path for request in provider.requests] == ["/v1/messages"]


def test_a_request_line_with_a_whole_url_goes_to_the_upstream(connect, provider):
    client = connect("chat").user("Hi.")
    link = connection(client.url)
    link.request("POST", client.url + PATHS["chat"], json.dumps(client.body()))
    assert link.getresponse().status == 200 and provider.last.path == PATHS["chat"]
    link.close()


def test_the_usual_proxy_variables_are_obeyed(serve, provider, monkeypatch):
    with Provider() as gateway:
        monkeypatch.setenv("http_proxy", gateway.url)
        monkeypatch.setenv("no_proxy", "")
        Conversation("chat", serve().url).ask("Hi.")
        assert gateway.last.path == provider.url + PATHS["chat"] and not provider.requests
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Conversation("chat", serve().url).ask("Hi.")
        assert len(gateway.requests) == len(provider.requests) == 1


def test_an_upstream_may_have_a_login_and_a_query_of_its_own(serve, provider):
    upstream = provider.url.replace("//", "//ana:made-up@") + "/v1?api-version=1"
    client = Conversation("chat", serve(upstream=upstream).url)
    client.ask("Hi.")
    assert provider.last.path == "/v1/chat/completions?api-version=1"
    assert provider.last.headers["authorization"] == f"Bearer {KEY}"
    del client.headers["authorization"]
    client.ask("Again.")
    assert provider.last.headers["authorization"].startswith("Basic ")


def test_a_signed_request_is_never_changed(client, provider, logged):
    provider.window = None
    client.headers["authorization"] = "AWS4-HMAC-SHA256 Credential=made-up, Signature=00"
    client.talk(30).user("Hi.").post(stream=True)
    assert provider.last.json == client.body(stream=True) and logged("signed")


@pytest.mark.parametrize("kind", ["text/event-stream", "application/octet-stream"])
def test_the_first_event_arrives_before_the_second_is_sent(client, provider, kind):
    provider.script(Reply("Hello there.", pause=(gate := Gate()), headers={"content-type": kind}))
    with client.talk(30).user("Hi.").stream() as response:
        lines = response.iter_lines()
        assert any("Hello" in line for line in lines)
        gate.set()
        assert any("there." in line for line in lines)


def test_a_stream_is_relayed_byte_for_byte(client, provider):
    events = (
        b': comment\r\n\r\nevent: ping\ndata: {"type":"ping"}\n\ndata: \xe4\xb8\x96\n\ndata: end'
    )
    provider.script(Raw(200, tuple(events[at : at + 7] for at in range(0, len(events), 7))))
    assert client.user("Hi.").post(stream=True).content == events


def test_the_timeout_is_for_silence_and_not_for_the_whole_stream(connect, provider, monkeypatch):
    monkeypatch.setattr(relay, "READ_TIMEOUT", 2)
    provider.script(Raw(200, (b"data: {}\n\n", 0.1) * 25), Reply(gate=Gate()))
    client = connect("chat").user("Hi.")
    with ThreadPoolExecutor() as pool:
        long = pool.submit(client.post, stream=True)
        wait_for(lambda: provider.requests)
        assert client.post().status_code == 504
        assert long.result().text.count("data:") == 25


@pytest.mark.parametrize("path", [PATHS["chat"], "/v1/embeddings"])
def test_a_gzip_reply_arrives_readable(connect, provider, path):
    answer = Raw(200, gzip.compress(b'{"fine": true}'), {"content-encoding": "gzip"})
    provider.default = provider.routes[path] = answer
    client = connect("chat").user("Hi.")
    response = http.post(client.url + path, json=client.body())
    assert response.json() == {"fine": True}
    assert int(response.headers["content-length"]) == response.num_bytes_downloaded


def test_the_usage_chunk_reaches_only_a_client_that_asked(connect, provider):
    client = connect("chat").user("Hi.")
    unasked = render.parse_events(client.post(stream=True).text)
    assert provider.last.json["stream_options"] == {"include_usage": True}
    asked = client.post(stream=True, stream_options={"include_usage": True})
    assert all(chunk["choices"] for chunk in unasked)
    assert render.parse_events(asked.text)[-1]["usage"]["prompt_tokens"] == provider.last.tokens


def test_a_server_that_refuses_the_usage_option_is_asked_once(connect, provider):
    refusal = error("chat", 400, "Unrecognized request argument: stream_options")
    provider.default = lambda request: refusal if "stream_options" in request.json else "Done."
    client = connect("chat")
    assert client.ask("Hi.", stream=True) == client.ask("Again.", stream=True) == "Done."
    assert len(provider.requests) == 3


def test_a_broken_stream_does_not_pass_for_a_whole_one(client, provider):
    provider.script(Raw(200, (b"data: {}\n\n", None)))
    with pytest.raises(httpx2.TransportError):
        client.user("Hi.").post(stream=True)


def test_a_dropped_connection_is_a_502_in_the_dialects_form(client, provider, dialect):
    provider.script(Raw(0))
    response = client.user("Hi.").post()
    assert response.status_code == 502 and is_error_of(dialect, response.json())
    assert client.send() == "Done."


def test_an_upstream_that_is_down_is_named(serve, closed_url):
    response = Conversation("chat", serve(upstream=closed_url).url).user("Hi.").post()
    assert response.status_code == 502 and "127.0.0.1" in response.text


@pytest.mark.parametrize("when", ["gate", "pause"])
def test_a_client_that_leaves_closes_the_upstream_call(client, provider, dialect, when):
    provider.script(Reply("Hello.", **{when: (gate := Gate())}))
    link = connection(client.url)
    link.request("POST", PATHS[dialect], json.dumps(client.user("Hi.").body(stream=True)))
    wait_for(gate.reached.is_set)
    link.close()
    wait_for(provider.last.abandoned.is_set)
    assert client.send() == "Done."


def test_one_history_sent_many_times_at_once_gets_one_fold(client, provider):
    client.talk(30).user("Hi.")
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda _: client.post(), range(12)))
    assert all(response.status_code == 200 for response in responses)
    assert len({request.raw for request in provider.requests}) == 1 and provider.last.fold


def test_sigterm_finishes_open_requests(serve_process, provider):
    proxy = serve_process()
    provider.script(Reply("Hello there.", pause=(gate := Gate())))
    link = connection(proxy.url)
    with Conversation("chat", proxy.url).user("Hi.").stream() as response:
        proxy.send_signal(signal.SIGTERM)
        wait_for(lambda: not accepts(link))
        gate.set()
        assert response.read().endswith(b"[DONE]\n\n")
    assert proxy.wait(60) == 0 and "Traceback" not in proxy.log


def accepts(link):
    with socket.socket() as probe:
        return probe.connect_ex((link.host, link.port)) == 0


def test_a_port_in_use_is_one_line(cli, provider):
    port = provider.url.rpartition(":")[2]
    status, _, err = cli("serve", "--port", port, "--upstream", provider.url)
    assert status == 2 and port in err.splitlines()[-1] and "Traceback" not in err


def test_keys_reach_the_provider_and_no_log_or_file(serve, provider, caplog, home):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "fanfold")
    for ours in ("httpx2", "httpcore2"):  # the test's own client
        caplog.set_level(logging.WARNING, ours)
    caplog.handler.setLevel(logging.DEBUG)
    proxy = serve(context_limit=8000, log_requests=True)
    client = Conversation("messages", proxy.url).talk(30).user("Hi.")
    client.headers["x-api-key"] = "second-made-up-key"
    provider.script(Raw(0), error("messages", 500, "Broken."))
    statuses = [client.post("?key=third-made-up-key").status_code for _ in range(3)]
    assert statuses == [502, 500, 200] and "/v1/messages: 500" in caplog.text
    assert provider.last.headers["x-api-key"] == "second-made-up-key"
    proxy.stop()
    written = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    for text in (caplog.text.encode(), *written):
        assert KEY.encode() not in text and b"made-up-key" not in text
