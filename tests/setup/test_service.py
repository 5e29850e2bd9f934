"""The service of `fanfold on`, started through systemd-socket-activate, and `fanfold doctor`."""

import asyncio
import json
import os
import plistlib
import re
import shutil
import subprocess
import sys
import threading
import tomllib
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mcp
import pytest
import yaml

from fanfold.setup.ports import free_port
from support import Conversation, Provider, wait_for
from support.manager import tree

SETTINGS = ".claude/settings.json"
VENDOR_KEY = "sk-ant-made-up"


def base_url():
    return json.loads((Path.home() / SETTINGS).read_text())["env"]["ANTHROPIC_BASE_URL"]


def origin():
    return base_url().partition("/on-")[0]


def post(key=VENDOR_KEY, client=None, url=None, **headers):
    """Sends a request as Claude Code would, and returns the status and the text."""
    body = json.dumps((client or Conversation("messages").user("Hi.")).body()).encode()
    headers |= {"x-api-key": key, "content-type": "application/json"}
    request = urllib.request.Request(f"{url or base_url()}/v1/messages", body, headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.fixture
def on(manager, cli):
    def run(*more):
        result = cli("on", "claude", "--yes", *more)
        assert result.status == 0, result.err
        return result

    return run


def test_the_service_comes_back_after_a_kill_with_the_same_fold(on, manager, provider, monkeypatch):
    monkeypatch.setenv("FANFOLD_BUDGET", "4000")  # the service has no shell to get it from
    on()
    client = Conversation("messages").talk(30).user("Go on.")
    assert post(client=client)[0] == 200 and provider.last.path == "/anthropic/v1/messages"
    first = provider.last.fold
    manager.kill_service()
    assert post(client=client.assistant("Yes.").user("More."))[0] == 200
    assert first and provider.last.fold == first


def test_an_idle_service_ends_and_starts_again(on, manager, monkeypatch):
    monkeypatch.setenv("SERVICE_FLAGS", "--idle 1")
    on()
    pid = manager.pid
    assert post()[0] == 200
    wait_for(lambda: manager.pid != pid)
    assert post()[0] == 200


def test_systemd_accepts_the_units_and_off_removes_them(on, cli, user, tmp_path, monkeypatch, home):
    odd = shutil.copytree(home, tmp_path / "it's 100% $HOME")
    monkeypatch.setenv("FANFOLD_HOME", str(odd))
    on()
    address = origin()
    units = sorted((user / ".config/systemd/user").iterdir())
    environment = {"PATH": os.defpath, "HOME": str(user), "XDG_RUNTIME_DIR": str(tmp_path)}
    verify = ["systemd-analyze", "--user", "verify", *units]
    done = subprocess.run(verify, env=environment, capture_output=True, text=True)
    assert (len(units), done.returncode) == (3, 0) and "fanfold" not in done.stderr
    assert cli("off", "--yes").status == 0 and not tree(user)
    with pytest.raises(urllib.error.URLError, match="refused"):
        post(url=address)


def test_launchd_gets_a_job_with_a_socket(user, cli, tmp_path, monkeypatch):
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n[ "${{2##*/}}" != fanfold.on ]\n'
    (launchctl := tmp_path / "bin/launchctl").write_text(script)
    launchctl.chmod(0o755)
    monkeypatch.setattr("fanfold.setup.managers.NATIVE", "launchd")
    assert cli("on", "claude", "--yes").status == 0
    path = user / "Library/LaunchAgents/fanfold.on.plist"
    (address,) = plistlib.loads(path.read_bytes())["Sockets"].values()
    assert origin() == "http://{SockNodeName}:{SockServiceName}".format(**address)
    assert cli("off", "--yes").status == 0 and not tree(user)
    assert re.search(rf"(?s)bootstrap gui/\d+ {path}.*bootout", (tmp_path / "calls").read_text())


def test_a_key_for_another_server_is_refused_until_it_is_trusted(on, cli, provider):
    on()
    status, text = post("sk-of-a-gateway")
    assert status == 400 and not provider.requests and "sk-of-a-gateway" not in text
    assert post(authorization="Bearer sk-of-a-gateway")[0] == 400
    cure = re.search(r"`fanfold (on claude --trust-key \w+)`", text)[1]
    assert cure in cli("doctor").out
    cli(*cure.split(), "--yes")
    on()
    assert [post(key)[0] for key in ("sk-of-a-gateway", "sk-other", VENDOR_KEY)] == [200, 400, 200]


@pytest.mark.parametrize("name", ["x-litellm-api-key", "Helicone-Auth", "cf-aig-authorization"])
def test_a_gateways_key_beside_the_vendors_is_checked_too(on, provider, monkeypatch, name):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"x-team: blue\n{name}: Bearer known")
    on()
    assert post(**{name: "Bearer unknown"})[0] == 400 and not provider.requests
    assert post(**{name: "Bearer known", "idempotency-key": "any"})[0] == 200


def test_a_later_login_to_an_organisation_needs_the_flag_too(on, cli, user, provider):
    on()
    assert post()[0] == 200
    state = json.loads((path := user / ".claude.json").read_text())
    path.write_text(json.dumps(state | {"oauthAccount": {"organizationType": "claude_enterprise"}}))
    status, text = post(token := "sk-ant-oat-made-up")
    assert status == 400 and "--give-up-managed-settings" in text and len(provider.requests) == 1
    assert "--give-up-managed-settings" in cli("doctor").out
    on("--give-up-managed-settings")
    assert post(token)[0] == 200


def test_a_gateway_from_this_shell_gets_only_its_own_key(on, cli, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/gateway")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "sk-of-a-gateway")
    on()
    assert post("sk-of-a-gateway")[0] == 200 and post(VENDOR_KEY)[0] == 400
    assert [request.path for request in provider.requests] == ["/gateway/v1/messages"]
    monkeypatch.setenv("ANTHROPIC_BASE_URL", earlier := base_url())  # as inside Claude Code
    on()
    assert base_url() == earlier

    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "not what was recorded" in cli("doctor").out
    on()
    assert post(VENDOR_KEY)[0] == 200 and provider.last.path == "/anthropic/v1/messages"
    assert post("sk-of-a-gateway", url=earlier)[0] == 200  # a session that is still running
    assert provider.last.path == "/gateway/v1/messages"


def test_without_the_secret_path_nothing_is_served(on, provider):
    on()
    for path in ("/anthropic", "/on-" + "0" * 24, ""):
        status, text = post(url=origin() + path)
        assert status == 400 and base_url()[-24:] not in text
    for path in ("/fanfold/", "/fanfold/c/last", "/fanfold/metrics", "/fanfold/mcp"):
        with pytest.raises(urllib.error.HTTPError):
            urllib.request.urlopen(origin() + path)
    assert not provider.requests


@pytest.mark.skipif(sys.platform != "linux" or os.getuid(), reason="needs root, to be another user")
def test_another_user_is_refused_even_with_the_secret_path(on, provider):
    on()
    url = base_url()
    os.seteuid(65534)
    try:
        status, text = post(url=url)
    finally:
        os.seteuid(0)
    assert status == 403 and "another user" in text and not provider.requests
    assert post()[0] == 200


def test_a_port_that_was_taken_while_logged_out_is_left(on, manager, cli, user, write, provider):
    write(SETTINGS, "{}")
    before = tree(user)
    on()
    cli("on", "pi", "--yes")
    taken = origin()
    manager("stop")
    stranger = HTTPServer(("127.0.0.1", int(taken.rpartition(":")[2])), BaseHTTPRequestHandler)
    threading.Thread(target=stranger.serve_forever, args=[0.01], daemon=True).start()
    with stranger:
        assert "another program" in cli("doctor").out
        manager("start", "fanfold-on-move.service")  # as the socket's OnFailure= does
        assert post()[0] == 200 and len(provider.requests) == 1
        stranger.shutdown()
    assert taken.encode() not in b"".join(content or b"" for _, content in tree(user).values())
    assert cli("doctor").status == 0
    assert cli("off", "--yes").status == 0 and tree(user) == before


def test_a_move_that_was_killed_before_the_restart_is_finished(on, cli, monkeypatch):
    on()
    port = free_port()
    with monkeypatch.context() as patch:
        patch.setattr("fanfold.setup.managers.Systemd.start", lambda *_, **__: sys.exit(9))
        assert cli("on", "claude", "--yes", "--port", port).status == 9
    on()
    assert origin().endswith(f":{port}") and post()[0] == 200


@pytest.mark.parametrize("flags", [[], ["--no-service"]])
def test_a_port_in_use_changes_nothing(manager, cli, user, home, flags):
    with Provider() as other:
        status, _, err = cli("on", "claude", "--yes", "--port", other.url.split(":")[2], *flags)
    assert status == 2 and "in use" in err and not tree(user) and not (home / "on").exists()


def test_the_launcher_finds_fanfold_after_an_upgrade_moved_it(on, manager, tmp_path, monkeypatch):
    (old := tmp_path / "old-python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    old.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(old))
        on()
    old.unlink()
    (tmp_path / "bin/fanfold").symlink_to(Path(sys.executable).with_name("fanfold"))
    manager.kill_service()
    assert post()[0] == 200


def test_broken_settings_are_named_to_the_client(on, manager, home, cli):
    on()
    good = (home / "fanfold.toml").read_text()
    (home / "fanfold.toml").write_text("budget = 'lots'")
    assert post()[0] == 200  # the service that runs keeps what it had
    manager.kill_service()
    status, text = post()
    assert status == 400 and "budget" in text and "budget" in cli("doctor").out
    pid = manager.pid
    (home / "fanfold.toml").write_text(good)
    wait_for(lambda: manager.pid != pid)
    assert post()[0] == 200


def test_a_serve_that_is_running_takes_the_routes_up(user, cli, serve_process, provider):
    server = serve_process()
    flags = ["--no-service", "--port", server.url.rpartition(":")[2]]
    assert cli("on", "claude", "codex", "--yes", *flags).status == 0
    assert post()[0] == 200 and cli("doctor").status == 0
    url = tomllib.loads((user / ".codex/config.toml").read_text())["openai_base_url"]
    login = {"chatgpt-account-id": "a", "authorization": "Bearer eyJh.eyJi.c"}
    assert post("", url=url.removesuffix("/v1"), **login)[0] == 200
    assert provider.last.path == "/chatgpt/messages"
    stale = base_url()
    cli("off", "--yes")
    assert "fanfold off" in post(url=stale)[1]


def test_doctor_names_each_problem_and_its_cure(on, manager, cli, user, write, tmp_path):
    assert cli("doctor").status == 0
    on()
    post()
    status, out, _ = cli("doctor")
    assert status == 0 and "on, last request" in out and "answers at" in out and " MB in " in out

    write(tmp_path / "project" / SETTINGS, '{"env": {"ANTHROPIC_BASE_URL": "http://elsewhere"}}')
    write(".claude.json", "{}")
    manager("stop")
    status, out, _ = cli("doctor", "--json")
    problems = [problem for finding in json.loads(out) for problem in finding["problems"]]
    causes = ("in this folder", ".claude.json", "nothing listens", "next login")
    assert status == 1 and len(problems) == len(causes)
    assert all(c in p and "`fanfold " in p for c, p in zip(causes, problems, strict=True))
    shutil.rmtree(".claude")
    on()
    assert cli("doctor").status == 0


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("on/launcher", None),
        ("on/record.json", None),
        ("on/record.json", "{"),
        ("~/.config/systemd/user/fanfold-on-move.service", None),
        ("~/.claude/skills/fanfold/hooks/hooks.json", None),
        (f"~/{SETTINGS}", "{}"),
    ],
)
def test_doctors_cure_works(on, cli, write, home, name, damage):
    write(SETTINGS, "{}")
    on()
    path = home / os.path.expanduser(name)
    path.write_text(damage) if damage else path.unlink()
    status, out, _ = cli("doctor")
    assert status == 1
    for command in re.findall(r"`(?:fanfold )?(o[nf]+\b.*?)`", re.search("Problem: .*", out)[0]):
        assert cli(*command.split(), "--yes").status == 0
    assert cli("doctor").status == 0 and post()[0] == 200


def test_off_lists_the_sessions_that_have_outgrown_their_window(
    on, cli, write, home, manager, monkeypatch
):
    monkeypatch.setenv("FANFOLD_CONTEXT_LIMIT", "8000")
    on()
    ids = [f"{digit * 8}-0000-4000-8000-{digit * 12}" for digit in "ab"]
    for id, turns in zip(ids, (80, 2), strict=True):
        write(f".claude/projects/-work/{id}.jsonl", "")
        client = Conversation("messages").user(f"Task {turns}.").assistant("Yes.").talk(turns)
        assert post(client=client.user("Go on."), **{"x-claude-code-session-id": id})[0] == 200
    wait_for(lambda: "Task 80" in cli("list").out and "Task 2" in cli("list").out)
    for _ in range(2):
        out = cli("off", "--yes").out
        assert f"fanfold run -- claude --resume {ids[0]} -p /compact" in out and ids[1] not in out


def test_a_stand_in_for_goose_gets_three_folds_and_a_recall(
    manager, cli, write, provider, monkeypatch
):
    """It reads config.yaml as goose's source does."""
    monkeypatch.setenv("FANFOLD_BUDGET", "4000")
    path = write(".config/goose/config.yaml", f"OPENAI_HOST: {provider.url}/own\n")
    assert cli("on", "--yes").status == 0
    config = yaml.safe_load(path.read_text())
    client = Conversation("chat", config["OPENAI_HOST"]).user("Read.")
    client.tool("shell", {"command": "cat a"}, "plum0tree").loop(provider, 30)
    assert len(provider.folds) >= 3 and provider.last.path == "/own/v1/chat/completions"

    async def recall(server):
        async with mcp.Client(
            mcp.StdioServerParameters(command=server["cmd"], args=server["args"])
        ) as c:
            handle = re.search(r"fold-\w+", provider.last.fold)[0]
            return await c.call_tool("recall", {"handle": handle, "query": "plum0tree"})

    answer = asyncio.run(recall(config["extensions"]["fanfold"])).content[0].text
    assert "plum0tree" in answer.partition("\n")[2]
