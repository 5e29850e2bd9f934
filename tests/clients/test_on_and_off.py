"""After `fanfold on`, real agents that are started plainly are folded. After `off` they are not."""

import json
import os
import re
import shlex
from dataclasses import replace

import pytest

from support import Provider, Raw, Reply, Usage, render
from support.agents import CLAUDE, CODEX, GEMINI, OPENCODE, PI, TASK, Model
from support.doors import FANFOLD
from support.manager import Manager, tree
from support.wire import text_of

pytestmark = pytest.mark.clients

_BY_KEY = {
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "tools": {"allowed": ["run_shell_command"]},
}
_GEMINI = replace(
    GEMINI,
    arguments=[word for word in GEMINI.arguments if word != "--yolo"],
    files={".gemini/settings.json": json.dumps(_BY_KEY)},
)
AGENTS = {agent.name: agent for agent in (CLAUDE, CODEX, OPENCODE, PI, _GEMINI)}
ON, OFF = [*FANFOLD, "on", "--yes"], [*FANFOLD, "off", "--yes"]


@pytest.fixture(autouse=True)
def manager(tmp_path, monkeypatch, home):
    running = Manager(tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{running.folder}{os.pathsep}{os.environ['PATH']}")
    home.mkdir()
    (home / "fanfold.toml").write_text("budget = 10000")
    yield running
    running("stop")


@pytest.mark.parametrize("name", AGENTS)
def test_a_task_takes_three_folds_two_crashes_and_a_recall(start, provider, manager, name):
    agent = AGENTS[name]
    task = [name, *agent.arguments, TASK]
    start(agent, *task)  # so that the files which it writes at its first start are there
    before = tree(start.user)
    start(agent, *ON, name)
    changed = {path for path, file in tree(start.user).items() if before.get(path) != file}

    model, killed = Model(agent, provider), []

    def answer(request):
        reply = model(request)
        if provider.folds and not killed:  # while the agent runs a tool
            killed.append(manager.pid)
            return Reply(calls=[agent.shell("touch kill; while test -e kill; do sleep 0.1; done")])
        if len(provider.folds) == 2 and len(killed) == 1:  # while it waits for this reply
            killed.append(manager.pid)
            manager.kill_service()
        return reply

    provider.default = answer
    with manager.killing_at(start.project / "kill"):
        start(agent, *task)
    assert len(provider.folds) >= 3 and len({*killed, manager.pid}) == 3
    folded = [bool(step.fold) for step in model.steps]
    assert folded == sorted(folded)  # none went round fanfold
    assert all(request.status == 200 for request in provider.requests)
    assert "the password of note 0 is plum0tree" in text_of(model.steps[-1].entries[-2:])
    assert re.search(rf"{name} +on, last request", start(agent, *FANFOLD, "doctor").stdout)

    start(agent, *OFF)
    after = tree(start.user)
    for path in changed - {".claude.json", ".config", ".config/opencode"}:
        assert after.get(path) == before.get(path)
    if name == "claude":  # which writes to this file at each start
        assert "fanfold" not in json.loads(after[".claude.json"][1]).get("mcpServers", {})
    provider.default = "By itself."
    assert "By itself." in start(agent, *task).stdout and b"fanfold" not in provider.last.raw


@pytest.mark.parametrize("name", AGENTS)
def test_fanfold_run_still_works_while_it_is_on(start, provider, manager, name):
    agent = AGENTS[name]
    start(agent, *ON, name)
    manager("stop")
    provider.default = model = Model(agent, provider, folds=1)
    done = start(agent, *FANFOLD, "run", "--", name, *agent.arguments, TASK)
    assert "plum0tree" in text_of(model.steps[-1].entries[-2:])
    assert re.search(r"\d+ requests, \d folds?", done.stderr)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_linked_file_that_was_saved_on_windows_still_works(start, provider, home, name):
    start.settle_in(agent := AGENTS[name])
    (path,) = (start.user / file for file in agent.files)
    saved = ("\ufeff" + path.read_text() + "\n").replace("\n", "\r\n").encode()
    path.rename(real := start.user / "dotfile").write_bytes(saved)
    path.symlink_to(real)
    start(agent, *ON, name)
    start(agent, name, *agent.arguments, "Hi.")
    assert re.search(rf"{name} +on, last request", start(agent, *FANFOLD, "doctor").stdout)
    start(agent, *OFF)
    assert path.is_symlink() and real.read_bytes() == saved


def test_claude_code_shows_why_a_gateways_key_was_refused(start, provider, home):
    (home / "fanfold.toml").write_text(f'upstreams.anthropic = "{provider.url}"')
    start(agent := replace(CLAUDE, files={}), *ON, "claude")
    with Provider() as gateway:
        own = {"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_API_KEY": "sk-of-a-gateway"}
        agent = replace(agent, variables=agent.variables | own)
        said = start(agent, "sh", "-c", "claude -p Hi 2>&1; true").stdout
        assert "use `fanfold run -- claude`" in said and not gateway.requests
        start(agent, *FANFOLD, "run", "--", "claude", "-p", "Hi")
        assert gateway.last.headers["x-api-key"] == "sk-of-a-gateway"
    assert not provider.requests


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_command_that_off_gives_hands_a_session_back(start, provider, home, name):
    agent = replace(AGENTS[name], recall=None)
    (home / "fanfold.toml").write_text("budget = 10000\ncontext_limit = 60000")
    start(agent, *ON, name)
    provider.default = Model(agent, provider, folds=99)
    start(agent, name, *agent.arguments, TASK)
    (command,) = re.findall(r"^ +fanfold (run .*)", start(agent, *OFF).stdout, re.MULTILINE)
    provider.window = max(request.tokens for request in provider.requests) + 6000

    def answer(request):
        if request.entries[-1].get("type") != "compaction_trigger":
            return "<summary>Still here.</summary>"
        compacted = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}
        response = render.document("responses", Reply(), request.json, Usage(request.tokens))
        return Raw(200, tuple(render.events("responses", response | {"output": [compacted]}, {})))

    provider.default = answer
    start(agent, *FANFOLD, *shlex.split(command))
    resume = {"claude": ["--continue", "-p"], "codex": ["exec", "resume", "--last"]}[name]
    assert "Still here." in start(agent, name, *resume, "Go on.").stdout
    assert not provider.last.fold and not provider.overflows


@pytest.mark.parametrize("name", ["opencode", "pi"])
def test_off_names_the_session_to_resume(start, provider, home, name):
    agent = replace(AGENTS[name], recall=None)
    (home / "fanfold.toml").write_text("budget = 10000\ncontext_limit = 24000")
    start(agent, *ON, name)
    provider.default = Model(agent, provider, folds=9)
    start(agent, name, *agent.arguments, TASK)
    (id,) = re.findall(rf"fanfold run -- {name} --session (\S+)", start(agent, *OFF).stdout)
    provider.default = "Still here."
    start(agent, *FANFOLD, "run", "--", name, *agent.arguments, "Go on.", "--session", id)
    assert TASK in provider.last.fold
