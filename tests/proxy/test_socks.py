"""Calls go through the SOCKS proxy that the environment names."""

import io
import socket
import socketserver
import sys
import threading
from multiprocessing.connection import wait

import pytest

from support import Conversation, Raw, wait_for
from support.provider import SUMMARY

HOSTED = "http://provider.example"  # only the test's own proxies ever get this name


@pytest.fixture(autouse=True)
def _no_exceptions(monkeypatch):
    monkeypatch.setenv("no_proxy", "")


@pytest.fixture
def socks(provider):
    """A SOCKS 5 proxy that joins every connection to the provider, and notes the names asked."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            port = int(provider.url.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as far:
                other = {far: self.request, self.request: far}
                while data := (ready := wait(other)[0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.block_on_close, server.asked = True, False, asked
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def summarised(proxy, provider):
    Conversation("chat", proxy.url).user("Go.").loop(provider, 2, tokens=5800).send()
    return wait_for(lambda: proxy.context.summary("last")).text == SUMMARY


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_requests_and_summaries_go_through_it(serve, provider, socks, monkeypatch, scheme):
    monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{socks.server_address[1]}")
    assert summarised(serve(upstream=HOSTED, budget=7000), provider)
    assert set(socks.asked) == {b"provider.example"}


def test_an_http_proxy_beside_it_wins(serve, provider, socks, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks://127.0.0.1:{socks.server_address[1]}")
    monkeypatch.setenv("http_proxy", provider.url)
    assert summarised(serve(upstream=HOSTED, budget=7000), provider) and not socks.asked


def test_one_that_is_down_is_a_502(serve, closed_url, monkeypatch):
    monkeypatch.setenv("all_proxy", closed_url.replace("http", "socks5"))
    response = Conversation("chat", serve(upstream=HOSTED).url).user("Hi.").post()
    assert response.status_code == 502 and "SOCKS" in response.text


def test_chat_and_the_price_list_go_through_it(cli, provider, socks, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks://127.0.0.1:{socks.server_address[1]}")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Hello.")))
    assert cli("chat", "--upstream", HOSTED, "--model", "gpt-5.5").out.strip() == "Done."

    monkeypatch.delenv("FANFOLD_OFFLINE", raising=False)
    monkeypatch.setenv("FANFOLD_PRICES_URL", f"{HOSTED}/prices")
    listed = {"id": "acme/one", "pricing": {"prompt": "0.000007", "completion": "0.00001"}}
    provider.routes["/prices"] = Raw(200, {"data": [listed]})
    cli("prices", "refresh")
    assert "$7.00" in cli("models", "acme/one").out and set(socks.asked) == {b"provider.example"}
