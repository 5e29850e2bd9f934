"""The status line and the commands, in the real clients' full-screen interfaces."""

import json
import os
import re
import shlex
import time
import uuid
from dataclasses import replace

import httpx2
import pytest

from fanfold import Context
from support import Call, Reply, wait_for
from support.agents import CLAUDE, CODEX, OPENCODE, PI
from support.conversation import KEY
from support.doors import FANFOLD
from support.manager import Manager

pytestmark = pytest.mark.clients

RUN = [*FANFOLD, "run", "--"]
ODD = """Say "it's" $(touch ran) `touch ran` !`touch ran` $1 $& \\n\nand naïve 日本"""


class Echo:
    """Answers each errand by its name, after reading some notes if it asks for that."""

    def __init__(self, agent):
        self.agent, self.seen = agent, {}
        self.first = {}  # another first reply, by errand

    def __call__(self, request):
        asked = re.findall(r"Errand (\w+)(?:, read (\d+))?", request.text)
        has_tools = '"tools": [{' in json.dumps(request.json)
        if request.headers["x-claude-code-agent-id"]:
            asked = [("sub", 1)]
        if not (asked and has_tools) or "[SUGGESTION MODE" in request.text:
            return "A title"
        name, notes = asked[-1]
        steps = self.seen.setdefault(name, [])
        steps.append(request)
        if len(steps) <= int(notes or 0):
            return Reply(calls=[self.agent.shell(f"cat note{len(steps)}.txt")])
        return self.first.pop(name, f"Answer {name}.")

    def ask(self, pane, name, notes=0):
        pane.enter(f"Errand {name}" + f", read {notes}" * bool(notes))
        pane.expect(f"Answer {name}")
        return self.seen[name][-1]


def full_screen_claude(start, **settings):
    """Past its first-run questions."""
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [KEY[-20:]]},
        "projects": {str(start.project): {"hasTrustDialogAccepted": True}},
    }
    own = json.loads(CLAUDE.files[".claude/settings.json"]) | settings
    own["permissions"] = {"allow": ["Bash", "Agent"]}
    files = {".claude.json": json.dumps(state), ".claude/settings.json": json.dumps(own)}
    return replace(CLAUDE, files=files, variables=CLAUDE.variables | {"BROWSER": "true"})


def gauge(request):
    return rf"% {request.tokens / 1000:.1f}k/"


def pinned(request):
    return all(line in (request.fold or "") for line in ODD.splitlines())


@pytest.fixture
def turn_on(start, tmp_path, monkeypatch):
    """`turn_on(agent)` runs `fanfold on`, with a stand-in for the service manager."""
    manager = Manager(tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{manager.folder}{os.pathsep}{os.environ['PATH']}")

    def run(agent):
        return start(agent, *FANFOLD, "on", "--yes", agent.name)

    run.manager = manager
    yield run
    manager("stop")


@pytest.mark.parametrize("way", ["run", "on"])
def test_two_claude_sessions_each_have_their_own_gauge_and_pins(
    start, screens, provider, turn_on, way
):
    claude = full_screen_claude(start)
    provider.default = model = Echo(claude)
    if way == "on":
        turn_on(claude)
    left, right = (screens(claude, *(RUN if way == "run" else []), "claude") for _ in "12")
    for pane in (left, right):
        pane.expect("fanfold: no request yet")
    long, brief = model.ask(left, "a", 12), model.ask(right, "b")
    left.expect(gauge(long))
    right.expect(gauge(brief))

    left.enter(f"/fold-pin {ODD}")
    left.expect("Pinned")
    assert not model.ask(right, "c").fold and pinned(model.ask(left, "d"))
    assert not (start.project / "ran").exists()

    right.enter("/fold-console")
    link = "".join(right.expect(r"(?s)http://[^/]+/fanfold/c/.*?\.[\w\s]{32,}?\n")[0].split())
    page = httpx2.get(link, follow_redirects=True).text
    assert "Errand b" in page and "Errand a" not in page

    left.enter("/fold")
    left.expect("(?s)Folded from.*folds at the next request")
    folded, other = model.ask(left, "e"), model.ask(right, "f")
    assert folded.tokens < long.tokens - 5000 and pinned(folded) and not other.fold
    assert "open=" not in other.text
    left.expect(gauge(folded) + ".*fold 1: .*just now")
    right.expect(gauge(other) + ".*no fold yet")

    left.enter("/clear")
    left.expect("fanfold: no request yet")
    left.enter("/fold-pin Too soon.")
    left.expect("no request of this session")
    fresh = model.ask(left, "g")
    left.expect(gauge(fresh) + ".*no fold yet")
    assert not fresh.fold


def test_claudes_gauge_and_pins_outlast_sub_agents_and_side_questions(start, screens, provider):
    claude = full_screen_claude(start)
    provider.default = model = Echo(claude)
    pane = screens(claude, *RUN, "claude", "--permission-mode", "acceptEdits")
    pane.expect("fanfold: no request yet")
    model.ask(pane, "a", 3)
    errand = {"description": "Look", "prompt": "Look around."}
    model.first["b"] = Reply(calls=[Call("Agent", errand)])
    pane.enter("Errand b")
    pane.expect("Answer b")
    wait_for(lambda: len(model.seen["b"]) == 3)  # the last tells of the sub-agent's end
    pane.expect(main := gauge(model.seen["b"][-1]))
    assert main != gauge(model.seen["sub"][-1])
    pane.enter("/btw Errand aside")
    pane.expect("Answer aside")
    pane.press("Escape")
    pane.expect(f"{main}|{gauge(model.seen['aside'][-1])}")  # the question went with the history
    provider.script("So far, so good.")
    pane.enter("/recap")
    pane.expect("So far, so good")
    pane.enter(f"/fold-pin {ODD}")
    pane.expect("Pinned")
    assert pinned(model.ask(pane, "c"))
    provider.script("<summary>Its own.</summary>")
    pane.enter("/compact")
    pane.expect("Compacted")
    pane.enter("/fold-pin Mind the step.")
    pane.expect(r"Mind the step.\s+⎿.*Pinned")
    after = model.ask(pane, "d")
    assert pinned(after) and "Mind the step." in after.fold
    pane.expect(gauge(after))


def test_claudes_line_says_when_a_session_goes_on_without_fanfold(start, screens, provider):
    line = {"type": "command", "command": f"{shlex.join(FANFOLD)} status | sed s/^/mine:/"}
    claude = full_screen_claude(start, statusLine=line)
    provider.default = model = Echo(claude)
    pane = screens(claude, "sh", "-c", f"{shlex.join(RUN)} claude; clear; claude --continue")
    pane.expect("mine:fanfold: no request yet")
    pane.expect("mine:.*" + gauge(model.ask(pane, "a")))
    pane.enter("/exit")
    time.sleep(3)
    pane.expect("mine:")
    model.ask(pane, "b")
    pane.expect("mine:not through fanfold")


def test_on_keeps_a_users_own_status_line_and_says_how_to_join_them(start, screens, turn_on):
    claude = full_screen_claude(start, statusLine={"type": "command", "command": "sh ~/line.sh"})
    command = re.search(r"(?s)own status line stays.*?`(.*?)`", turn_on(claude).stdout)[1]
    (start.user / "line.sh").write_text(f"printf mine:; {' '.join(command.split())}")
    screens(claude, "claude").expect("mine:fanfold: no request yet")


def test_a_session_from_before_fanfold_raises_no_alarm(start, screens, provider):
    claude = full_screen_claude(start)
    provider.default = model = Echo(claude)
    start(claude, "claude", "-p", "--session-id", session := str(uuid.uuid4()), "Errand a")
    pane = screens(claude, *RUN, "claude", "--resume", session)
    pane.expect("(?s)Answer a.*fanfold: no request yet")
    pane.expect(gauge(model.ask(pane, "b")))


@pytest.mark.parametrize(
    ("agent", "ready"), [(PI, "fanfold: "), (OPENCODE, "Ask anything")], ids=["pi", "opencode"]
)
def test_a_client_goes_on_and_says_so_when_the_service_cannot_start(
    start, screens, provider, turn_on, home, agent, ready
):
    provider.default = model = Echo(agent)
    turn_on(agent)
    home.mkdir(exist_ok=True)
    (home / "fanfold.toml").write_text("spoilt")
    turn_on.manager.kill_service()
    pane = screens(agent, agent.name, "--model", "local/m")
    pane.expect(ready)
    pane.enter("Errand a")
    pane.expect("not through fanfold")
    pane.expect("Answer a")
    assert len(model.seen["a"]) == 1


def test_claude_folds_on_command_without_the_proxy(start, screens, provider):
    claude = full_screen_claude(start)
    provider.default = model = Echo(claude)
    pane = screens(claude, *FANFOLD, "run", "--no-proxy", "--", "claude")
    pane.expect("folds when Claude Code compacts · no fold yet")
    model.ask(pane, "first")
    pane.enter("/fold")
    pane.expect("would free nothing")
    long = model.ask(pane, "a", 12)
    pane.enter(f"/fold-pin {ODD}")
    pane.expect("Pinned")
    pane.enter("/fold")
    pane.expect("fold 1: .*just now")
    folded = model.ask(pane, "b")
    pane.expect(gauge(folded))
    assert folded.tokens < long.tokens - 5000 and "[fanfold" in folded.text
    assert not any("Respond with TEXT ONLY" in request.text for request in provider.requests)


def test_two_pi_sessions_that_open_alike_keep_their_pins_apart(start, screens, provider, turn_on):
    provider.default = model = Echo(PI)
    turn_on(PI)
    left, right = (screens(PI, *runner, "pi", "--model", "local/m") for runner in (RUN, []))
    for pane in (left, right):
        pane.expect("fanfold: no request yet")
        model.ask(pane, "a")
    left.enter(f"/fold-pin {ODD}")
    left.expect("Pinned")
    brief, long = model.ask(right, "b"), model.ask(left, "c", 12)
    assert pinned(long) and not brief.fold and not (start.project / "ran").exists()
    left.enter("/fold")
    left.expect("Folded from")
    left.expect(gauge(model.ask(left, "d")) + ".*fold 1: ")
    left.enter("/new")
    left.expect("fanfold: no request yet")
    right.expect(r"% \d\S+ · .*no fold yet")
    right.enter("/fold-pin")
    right.expect("Nothing is pinned")


def test_opencodes_commands_call_no_model_and_run_no_text(start, screens, provider):
    provider.default = model = Echo(OPENCODE)
    pane = screens(OPENCODE, *RUN, "opencode", "-m", "local/m")
    pane.expect("Ask anything")
    model.ask(pane, "a", 12)
    calls = len(provider.requests)
    pane.enter(f"/fold-pin {ODD}")
    pane.expect("Pinned")
    pane.enter("/fold now")
    pane.expect("Folded from")
    assert len(provider.requests) == calls and not (start.project / "ran").exists()
    folded = model.ask(pane, "b")
    assert pinned(folded) and folded.tokens < model.seen["a"][-1].tokens - 5000


def test_codex_pins_through_its_shell_escape(start, screens, provider):
    trusted = f'[projects."{start.project}"]\ntrust_level = "trusted"\n'
    files = {name: text + trusted for name, text in CODEX.files.items()}
    files[".codex/auth.json"] = json.dumps({"OPENAI_API_KEY": KEY})
    codex = replace(CODEX, files=files)
    provider.default = model = Echo(codex)
    pane = screens(codex, *RUN, "codex")
    pane.expect("OpenAI Codex")
    model.ask(pane, "a")
    pane.enter(f"!{shlex.join(FANFOLD)} here pin 'Mind the step.'")
    pane.expect("Pinned")
    assert "Mind the step." in model.ask(pane, "b").fold


@pytest.mark.parametrize("flags", [[], ["--no-proxy"]])
def test_after_on_a_run_of_claude_has_the_runs_own_plugin(start, provider, turn_on, flags):
    turn_on(CLAUDE)
    claude = [*FANFOLD, "run", *flags, "--", "claude"]
    provider.script(*(Reply(calls=[CLAUDE.shell(f"cat note{n}.txt")]) for n in range(12)))
    start(CLAUDE, *claude, *CLAUDE.arguments, "Read on.")
    done = start(CLAUDE, *claude, "-c", "-p", "/fold-console")
    url = re.search(r"http://[^/]+/", done.stderr)[0]
    assert f"{url}fanfold/c/" in done.stdout
    with Context.stored() as context:
        assert bool(context.conversation("last").upstream) == (not flags)
        assert len(context.conversations()) == 1
