import io
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fanfold.agent.connection import Connection
from fanfold.errors import InputError
from fanfold.settings import load_settings
from support import MODELS, Call, Raw, Reply, error, prose

SHOP = {
    "command": sys.executable,
    "args": [str(Path(__file__).with_name("tool_server.py"))],
    "env": {"STORE": "${TOWN}"},
}
RECALL = Reply(calls=[Call("recall", {"query": "x"})])


@pytest.fixture
def ask(cli, provider, folder, monkeypatch):
    def run(*arguments, piped="", model=("--model", "gpt-5.5")):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        return cli("chat", "--upstream", provider.url, *model, *arguments)

    return run


def test_only_the_reply_is_printed(ask, provider, dialect, folder):
    (folder / "AGENTS.md").write_text("Never use tabs.")
    provider.script(Reply("Let me see.", RECALL.calls), "It is \x1b[31m**four**.")
    result = ask(
        "-p",
        "Add these.",
        "--dialect",
        dialect,
        piped="\ufeff2\r\n2\r\n",
        model=("--model", MODELS[dialect]),
    )
    assert (result.status, result.out) == (0, "It is \\x1b[31m**four**.\n")
    assert "Add these.\n\n2\n2" in provider.last.text
    assert b"Never use tabs." in provider.last.raw


def test_max_turns_has_its_own_status_and_can_be_resumed(ask, provider):
    provider.script(RECALL, RECALL, "Done.")
    stopped = ask("--max-turns", 2, piped="Go.")
    assert (stopped.status, stopped.out) == (3, "")
    id = stopped.err.partition("--resume ")[2].split()[0]
    assert ask("--resume", id).out == "Done.\n"


def test_resume_alone_finds_the_last_chat_and_its_upstream(ask, cli, provider):
    ask(piped="The code is PLUM.")
    assert cli("chat", "--resume", "-p", "Which code?").status == 0
    assert "PLUM" in provider.last.text
    assert provider.last.json["model"] == "gpt-5.5"


def test_prompt_means_summarize(ask, provider):
    provider.default = prose(1500)
    flags = ("--context-limit", 4000, "--threshold", 0, "--strategy", "prompt")
    ask(*flags, piped="The code is PLUM.")
    said = "".join(ask(*flags, "--resume", piped="More.").err for _ in range(3))
    assert "Auto-compacted context" in said
    assert "PLUM" in provider.last.text


def test_without_a_model_the_servers_first_is_used(ask, provider):
    provider.routes["/v1/models"] = Raw(200, {"data": [{"id": "an-embedder"}, {"id": "smol"}]})
    ask(piped="Hi", model=())
    assert provider.last.json["model"] == "smol"


def test_tools_need_to_be_allowed_and_get_no_keys(ask, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("TOWN", "Leith")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-fake")
    servers = {"shop": SHOP, "gone": {"command": "no-such-program"}}
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    calls = [Call("shop__stock", {"item": item}) for item in ("figs", "ghost")]
    provider.script(Reply(calls=calls), "No.", Reply(calls=calls), "Yes.")
    refused = ask("--mcp-config", config, piped="Figs?")
    assert "refused the tool shop__stock" in refused.err
    assert "The MCP server gone failed" in refused.err
    assert "7 of figs" not in provider.last.text
    assert ask("--mcp-config", config, "--allowed-tools", "shop__*", piped="Figs?").out == "Yes.\n"
    assert "7 of figs in Leith; key None" in provider.last.text
    assert "authorization" not in provider.last.headers


def test_a_server_at_a_url(ask, provider, request):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([SHOP["command"], *SHOP["args"], str(port)], stderr=subprocess.PIPE)
    request.addfinalizer(lambda: (server.kill(), server.communicate()))
    assert any(b"running on" in line for line in server.stderr)
    provider.script(Reply(calls=[Call("shop__stock", {"item": "figs"})]), "Seven.")
    servers = json.dumps({"shop": {"url": f"http://127.0.0.1:{port}/mcp"}})
    ask("--mcp-servers", servers, "--allowed-tools", "*", piped="Figs?")
    assert "7 of figs" in provider.last.text


def test_a_folders_hooks_run_only_while_it_is_trusted(ask, folder):
    settings, sign = folder / "fanfold.toml", folder / "ran"
    settings.write_text('[hooks]\nuser_prompt = "touch ran"\n')
    assert "not trusted" in ask(piped="Hi").err
    assert not sign.exists()
    for flags in (["--trust"], []):
        ask(*flags, piped="Hi")
        sign.unlink()
    settings.write_text('[hooks]\nuser_prompt = "touch ran; true"\n')
    assert "not trusted" in ask(piped="Hi").err
    assert not sign.exists()


def test_failures_are_one_line_each(ask, cli, provider):
    assert "--upstream ollama" in (nothing := cli("chat", "-p", "Hi")).err
    assert nothing.status == ask().status == ask("hello").status == ask("--resume").status == 2
    provider.script(error("chat", 400, "No such model"))
    failed = ask(piped="Hi")
    assert (failed.status, failed.out) == (1, "")
    assert failed.err.endswith("the provider answered 400: No such model\n")


ANTHROPIC, OPENAI, OWN = "https://api.anthropic.com", "https://api.openai.com", "http://a.test"
BOTH = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}


@pytest.mark.parametrize(
    ("variables", "given", "expected"),
    [
        (BOTH, {}, (ANTHROPIC, "messages", "a")),
        (BOTH, {"model": "gpt-5.6"}, (OPENAI, "responses", "o")),
        (BOTH, {"upstream": "ollama"}, ("http://127.0.0.1:11434", "chat", None)),
        (BOTH, {"upstream": f"{OWN}/v1", "model": "claude-opus-5"}, (f"{OWN}/v1", "chat", None)),
        (BOTH, {"upstream": f"{OWN}/v1/messages"}, (f"{OWN}/v1", "messages", None)),
        (BOTH, {"upstream": OWN, "key_variable": "OPENAI_API_KEY"}, (OWN, "chat", "o")),
        (BOTH | {"OPENAI_BASE_URL": OWN}, {"model": "gpt-5.6"}, (OWN, "chat", "o")),
        ({"ANTHROPIC_BASE_URL": OWN}, {"model": "house"}, (OWN, "messages", None)),
    ],
)
def test_a_key_goes_only_where_it_belongs(monkeypatch, variables, given, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = Connection.find(load_settings(**given))
    assert (found.base, found.dialect, found.key) == expected


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY is not set"):
        Connection.find(load_settings(model="claude-opus-5"))


def test_an_unfinished_reply_fails_and_resuming_prints_the_whole_answer(ask, provider):
    provider.script(Reply("One, t", stop="length"), Reply("wo, th", stop="length"), "ree.")
    results = [ask("-p", "Count."), ask("--resume"), ask("--resume")]
    assert [r[:2] for r in results] == [
        (1, "One, t\n"),
        (1, "One, two, th\n"),
        (0, "One, two, three.\n"),
    ]
    assert "cut off at the limit on its length; fanfold chat --resume" in results[0].err
