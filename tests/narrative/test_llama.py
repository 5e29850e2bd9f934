"""A real model behind a real llama.cpp server. See docs/development.md for how to run it."""

import os
import socket
import subprocess

import httpx2
import pytest

from fanfold.events import Notice
from support import Conversation, prose, wait_for
from support.conversation import http

pytestmark = [pytest.mark.llama, pytest.mark.timeout(3600)]

WINDOW = 1536
SERVER, MODEL = (os.environ.get(f"FANFOLD_TEST_{name}") for name in ("LLAMA_SERVER", "GGUF"))


@pytest.fixture
def llama(tmp_path):
    if not (SERVER and MODEL):
        pytest.skip("FANFOLD_TEST_LLAMA_SERVER and FANFOLD_TEST_GGUF are not set")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path / "llama.log"
    flags = f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1".split()

    def healthy():
        assert process.poll() is None, log.read_text()
        try:
            return http.get(f"{url}/health").is_success
        except httpx2.TransportError:
            return False

    with log.open("w") as output:
        env = os.environ | {"LLAMA_SERVER_SLOTS_DEBUG": "1"}  # so that it shows its prompt
        command = [SERVER, "-m", MODEL, *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
    try:
        wait_for(healthy, 300)
        yield url, log
    finally:
        process.kill()
        process.wait()


def test_a_conversation_passes_a_discovered_window_twice(llama, serve, settle, monkeypatch):
    url, log = llama
    monkeypatch.setattr(http, "timeout", httpx2.Timeout(900))
    proxy = serve(upstream=url)
    conversation = Conversation("chat", proxy.url, tools=None, model="smol", max_tokens=12)
    conversation.ask("I am planning a garden. Never suggest roses.")
    history = ""
    while (
        len(http.post(f"{url}/tokenize", json={"content": history}).json()["tokens"]) < 2 * WINDOW
    ):
        conversation.history[-1]["content"] += "\n" + prose(140, len(history))
        assert conversation.ask("Name one more plant.")
        history = "\n".join(message["content"] for message in conversation.history)
        settle(900)

    context = proxy.context
    folds, usage = context.folds("last"), context.usage("last")
    print([fold.narrative for fold in folds], usage.summaries)
    print([event.text for event in context.events("last") if isinstance(event, Notice)])
    assert context.conversation("last").window == WINDOW
    assert len(folds) >= 2
    assert "Never suggest roses." in folds[-1].text
    assert "exceeds the available context size" not in log.read_text()
    assert usage.summaries.cache_read > usage.summaries.input / 2
    assert usage.total.cost == 0


def test_a_fact_from_the_first_turns_is_in_the_prompt_when_it_is_asked_for(
    llama, serve, monkeypatch
):
    monkeypatch.setattr(http, "timeout", httpx2.Timeout(900))
    proxy = serve(upstream=llama[0], summary={"enabled": False})
    conversation = Conversation("chat", proxy.url, tools=None, model="smol", max_tokens=20)
    conversation.user("Hello.").assistant(f"{prose(40, 1)}\nThe gate's code is 4817.")
    conversation.talk(24, 140).ask("What is the code for the gate?")
    prompt = http.get(f"{llama[0]}/slots").json()[0]["prompt"]
    assert "The gate's code is 4817" in prompt.partition("<fanfold_recall>")[2]
