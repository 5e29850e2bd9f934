"""`fanfold on` and `fanfold off` on a user's files. See tests/clients for the real clients."""

import io
import itertools
import json
import os
import re
import shutil
import tomllib

import pytest
import yaml

from fanfold.setup.clients import CLIENTS
from support.manager import tree

SETTINGS, CONFIG, GOOSE = ".claude/settings.json", ".codex/config.toml", ".config/goose/config.yaml"


@pytest.fixture
def lived_in(user, write):
    """A home with dotfiles that are linked, commented, and saved on Windows."""
    claude = '\ufeff{\r\n\t"model": "mine",\r\n\t"env": {"TOKEN": "hush"}\r\n}'
    write("dotfiles/claude.json", claude).chmod(0o640)
    (user / ".claude").mkdir()
    (user / SETTINGS).symlink_to("../dotfiles/claude.json")
    (user / ".claude.json").symlink_to("dotfiles/not-there-yet.json")
    write(CONFIG, "model_provider = 'corp' # mine\n[model_providers.corp]\nbase_url='http://gw/v1'")
    os.link(user / CONFIG, user / "dotfiles/codex.toml")
    write(GOOSE, "# mine\nGOOSE_MODE: approve\nOPENAI_BASE_URL: http://gw\nextensions: {}\n")
    return tree(user)


def test_off_leaves_an_empty_home_empty(user, on, cli, home):
    assert on(*CLIENTS).status == 0 and tree(user)
    assert cli("off", "--yes").status == 0
    assert not tree(user) and os.listdir(home) == ["fanfold.toml"]


def test_files_keep_their_links_modes_and_comments_and_come_back(user, lived_in, on, cli):
    status, out, _ = on()
    assert status == 0 and "on for claude, codex, goose" in out
    assert '(was "http://gw/v1")' in out and "hush" not in out
    after = tree(user)
    assert all(after[name][0] == mode for name, (mode, _) in lived_in.items())
    assert after[CONFIG] == after["dotfiles/codex.toml"] != lived_in[CONFIG]
    assert all(b"mine" in (user / name).read_bytes() for name in (SETTINGS, CONFIG, GOOSE))
    url = tomllib.loads((user / CONFIG).read_text())["model_providers"]["corp"]["base_url"]
    assert re.fullmatch(r"http://127.0.0.1:\d+/on-\w+/v1", url)
    goose = yaml.safe_load((user / GOOSE).read_text())
    assert goose["OPENAI_BASE_URL"].endswith("/v1") and goose["extensions"]["fanfold"]["enabled"]
    rules = yaml.safe_load((user / GOOSE).with_name("permission.yaml").read_text())["user"]
    assert rules == {"always_allow": ["fanfold__recall"], "ask_before": [], "never_allow": []}

    assert on().status == 0 and tree(user) == after
    for _ in range(2):
        assert cli("off", "--yes").status == 0 and tree(user) == lived_in


def test_later_edits_outlast_a_second_on_and_off(user, write, on, cli):
    path = write(SETTINGS, '{"statusLine": {"type": "command", "command": "mine"}}')
    on()
    settings = json.loads(path.read_text())
    assert settings["statusLine"]["command"] == "mine"
    settings["permissions"]["allow"].insert(0, "Read")
    settings["env"]["ANTHROPIC_BASE_URL"] = "http://other"
    path.write_text(json.dumps(settings))
    assert "go on to http://other" in on().out and "http://other" not in path.read_text()
    cli("off", "--yes")
    assert json.loads(path.read_text()) == {
        "statusLine": settings["statusLine"],
        "env": {"ANTHROPIC_BASE_URL": "http://other"},
        "permissions": {"allow": ["Read"]},
    }


def test_one_client_goes_off_and_the_others_stay(user, lived_in, on, cli):
    on()
    assert cli("off", "codex", "--yes").status == 0 and tree(user)[CONFIG] == lived_in[CONFIG]
    assert re.search(r"claude +on.*\ncodex +off", cli("doctor").out)


@pytest.mark.parametrize("command", ["on", "off"])
@pytest.mark.parametrize("then", [["off"], ["on", "off"]])
def test_being_killed_at_any_write_does_no_harm(
    user, lived_in, on, cli, monkeypatch, command, then
):
    run = {"on": lambda: on("claude"), "off": lambda: cli("off", "--yes")}

    class Killed(BaseException):
        pass

    for last in itertools.count():
        if command == "off":
            run["on"]()
        writes = itertools.count()

        def fsync(_, last=last, writes=writes):
            if next(writes) == last:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                run[command]()
                break
            except Killed:
                patch.setattr(os, "fsync", lambda _: None)
                assert [run[step]().status for step in then] == [0] * len(then)
        assert tree(user) == lived_in
    assert last > 5


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_nothing_changes_without_a_yes(user, lived_in, cli, home, monkeypatch, answer):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    status, out, _ = cli("on", "--no-service")
    assert status and "env.ANTHROPIC_BASE_URL = " in out
    assert tree(user) == lived_in and os.listdir(home) == ["fanfold.toml"]


def test_nothing_changes_without_a_service_manager(user, lived_in, cli, home):
    status, _, err = cli("on", "--yes")
    assert status == 2 and "no service manager" in err and "--no-service" in err
    assert tree(user) == lived_in and os.listdir(home) == ["fanfold.toml"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (SETTINGS, "{oops", "settings.json"),
        (SETTINGS, '{\n"model": "opus" // mine\n}', "comment or a trailing comma near line 2"),
        (".claude.json", '{"mcpServers": []}', "not a table"),
        (SETTINGS, '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/upstream-2"}}', "a fanfold"),
        (SETTINGS, "{}", "read-only"),
    ],
)
def test_a_client_that_cant_be_set_up_is_left_whole(user, write, on, name, text, cause):
    write(name, text).chmod(0o444 if cause == "read-only" else 0o644)
    before = tree(user)
    status, out, err = on("claude", "codex")
    assert status == 1 and cause in err and "on for codex," in out
    assert {name: file for name, file in tree(user).items() if "codex" not in name} == before


def test_a_file_broken_since_keeps_its_client_and_the_service_on(user, lived_in, on, cli, home):
    on()
    text = (user / CONFIG).read_text()
    (user / CONFIG).write_text(text + "oops")
    status, _, err = cli("off", "--yes")
    assert status == 1 and "codex is still on" in err and (home / "on/launcher").exists()
    (user / CONFIG).write_text(text)
    assert cli("off", "--yes").status == 0 and tree(user) == lived_in


def test_a_network_proxy_that_would_get_the_requests_is_refused(user, on, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "example.com")
    assert "NO_PROXY" in on("codex").err and not tree(user)
    monkeypatch.setenv("no_proxy", "example.com,127.0.0.1")
    assert on("codex").status == 0


def test_managed_settings_need_their_own_flag(user, write, on):
    write(".claude/remote-settings.json", '{"permissions": {"deny": ["Bash(cat *)"]}}')
    before = tree(user)
    for flags in ([], ["--no-proxy"]):  # under them the plug-in can't fold either
        status, _, err = on("claude", *flags)
        assert status == 2 and "--give-up-managed-settings" in err and tree(user) == before
    assert on("claude", "--give-up-managed-settings").status == 0
    settings = json.loads((user / SETTINGS).read_text())
    assert settings["permissions"]["deny"] == ["Bash(cat *)"] and settings["env"]


def test_an_organisation_with_no_settings_yet_gets_the_plugin(user, write, on):
    """Behind the proxy, Claude Code would never hear of its first."""
    write(".claude/remote-settings.json", "{}")
    write(".claude.json", r'{"oauthAccount": {"organizationType": "claude_team"}, "a": "\ud83d"}')
    status, out, _ = on("claude")
    assert status == 0 and "--give-up-managed-settings" in out
    assert "env" not in json.loads((user / SETTINGS).read_text())
    assert "suppliesFolds = true" in (user / ".claude/skills/fanfold/hooks/fanfold.js").read_text()


def test_a_plugin_of_the_same_name_is_not_taken_for_fanfolds(user, write, on):
    write(".pi/agent/extensions/fanfold.js", "export default () => {};")
    before = tree(user)
    status, _, err = on("pi")
    assert status == 2 and "fanfold.js is there already" in err and tree(user) == before


@pytest.mark.parametrize("name", CLIENTS)
def test_an_address_that_outlived_its_record_is_named(user, on, cli, home, name):
    on(name)
    shutil.rmtree(home / "on")
    stale = tree(user)
    for status, *said in (cli("doctor"), cli("off", "--yes"), on(name)):
        assert status and re.search(rf"{user}/\S+ sends its requests to http://", "".join(said))
    assert tree(user) == stale


def test_an_address_that_was_commented_out_does_no_harm(user, on, cli):
    on("codex")
    (user / CONFIG).write_text("# " + (user / CONFIG).read_text())
    assert cli("off", "--yes").status == cli("doctor").status == on("codex").status == 0
