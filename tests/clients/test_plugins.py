"""Folding through a client's plug-in, where a changed base URL would cost its user something."""

import json
import re
import socket
from dataclasses import replace

import pytest

from fanfold import Context
from fanfold.plugins.files import Hookup, claude_plugin, opencode_plugin, pi_extension
from support import Reply, Usage
from support.agents import CLAUDE, OPENCODE, PI, TASK, Model, name_upstreams, token
from support.doors import FANFOLD
from support.wire import text_of

pytestmark = pytest.mark.clients

RUN = [*FANFOLD, "run", "--budget", "10000", "--"]
WITHOUT_PROXY = [*FANFOLD, "run", "--budget", "10000", "--no-proxy", "--", "claude"]
LOGIN = token(exp=4_000_000_000, **{"https://api.openai.com/auth": {"chatgpt_account_id": "a"}})
OAUTH = {"type": "oauth", "access": LOGIN, "refresh": "made-up", "expires": 4_000_000_000_000}


def test_claude_code_gets_folds_in_place_of_its_own_compaction(start, provider):
    """Every eighth reply reports a full window, so Claude Code compacts three times."""
    for number in range(24):
        full = Usage(390_000) if number % 8 == 7 else None
        read = CLAUDE.shell(f"cat note{number}.txt")
        provider.script(Reply("Reading on.", [read], thinking="Next.", usage=full))

    def handle(request):
        return next(iter(re.findall(r"\[fanfold.*?(fold-\w+)", request.text, re.S)), None)

    provider.script(
        lambda last: Reply(calls=[CLAUDE.recall({"handle": handle(last), "ref": "m3"})])
    )
    start(CLAUDE, *WITHOUT_PROXY, *CLAUDE.arguments, TASK)
    assert len(set(map(handle, provider.requests)) - {None}) == 3 and len(provider.requests) == 26
    assert all(TASK in request.text and request.status == 200 for request in provider.requests)
    assert provider.requests[24].tokens < provider.requests[23].tokens - 5000
    assert "the password of note 0 is plum0tree" in text_of(provider.last.entries[-2:])
    with Context.stored() as context:  # each fold was built from the originals
        (conversation,) = context.conversations()
        assert conversation.length == 49 and "[fanfold" not in str(context.preview("last").items)


def test_without_the_proxy_a_pin_reaches_the_next_fold(start, provider):
    provider.script(*(Reply(calls=[CLAUDE.shell(f"cat note{n}.txt")]) for n in range(12)))
    start(CLAUDE, *WITHOUT_PROXY, *CLAUDE.arguments, TASK)
    provider.default = "Still here."
    again = [*WITHOUT_PROXY, "--continue", "-p"]
    assert "Pinned" in start(CLAUDE, *again, "/fold-pin Mind the step.").stdout
    start(CLAUDE, *again, "/compact")
    start(CLAUDE, "claude", "--continue", "-p", "Go on.")
    assert re.search(r"(?i)pin[^\n]*\n+[^\n]*Mind the step", provider.last.fold)


def test_under_managed_settings_the_plugin_promises_nothing(start):
    """They may arrive after the plug-in was installed."""
    plugin = claude_plugin(Hookup(tuple(FANFOLD), ""), supplies_folds=True)
    files = {f".claude/skills/fanfold/{name}": text for name, text in plugin.items()}
    managed = '--managed-settings={"permissions": {"deny": ["Bash(curl *)"]}}'
    done = start(replace(CLAUDE, files=files), "claude", managed, "-p", "/fold-pin Mind the step.")
    assert "only the proxy can fold" in done.stdout


def test_claude_code_compacts_by_itself_if_fanfold_fails(start, provider, home):
    spoil = CLAUDE.shell(f"echo spoilt > {home}/fanfold.toml")
    provider.script(*[Reply(calls=[CLAUDE.shell("true")])] * 2)
    provider.script(Reply(calls=[spoil], usage=Usage(390_000)), "<summary>Its own.</summary>")
    start(CLAUDE, *WITHOUT_PROXY, *CLAUDE.arguments, TASK)
    assert "Its own." in provider.last.text and not provider.folds


def test_claude_code_compacts_by_itself_if_fanfold_is_gone(start, provider):
    plugin = claude_plugin(Hookup(("/no/such/fanfold",), ""), supplies_folds=True)
    files = {f".claude/skills/fanfold/{name}": text for name, text in plugin.items()}
    agent = replace(CLAUDE, files=CLAUDE.files | files)
    provider.script(*[Reply(calls=[CLAUDE.shell("true")])] * 2)
    provider.script(Reply(calls=[CLAUDE.shell("true")], usage=Usage(390_000)))
    provider.script("<summary>Its own.</summary>")
    start(agent, "claude", *CLAUDE.arguments, TASK)
    assert "Its own." in provider.last.text
    assert "/no/such/fanfold" in start(agent, "claude", "-c", "-p", "/fold-pin").stdout


def test_pi_folds_on_a_chatgpt_login_and_sends_what_that_takes(start, provider, home):
    name_upstreams(home, provider)
    files = {".pi/agent/auth.json": json.dumps({"openai": OAUTH})}
    agent = replace(PI, files=files, variables=PI.variables | {"OPENAI_API_KEY": ""})
    provider.default = Model(agent, provider, folds=1)
    start(agent, *RUN, "pi", "--model", "openai/gpt-5.5", "-p", TASK)
    assert provider.last.route == "/openai/v1/responses" and provider.last.fold
    assert provider.last.headers["authorization"] == f"Bearer {LOGIN}"
    assert "max_output_tokens" not in provider.last.json and not provider.summaries


def test_pi_folds_on_a_codex_login_which_would_use_a_websocket(start, provider):
    models = {"providers": {"openai-codex": {"baseUrl": "$URL/backend-api"}}}
    files = {
        ".pi/agent/auth.json": json.dumps({"openai-codex": OAUTH}),
        ".pi/agent/models.json": json.dumps(models),
    }
    agent = replace(PI, files=files)
    task = ["pi", "--model", "openai-codex/gpt-5.5", "-p", TASK]
    start(agent, *task)
    assert provider.probes.pop().headers["upgrade"] == "websocket"
    provider.default = Model(agent, provider, folds=1)
    start(agent, *RUN, *task)
    assert provider.last.route == "/backend-api/codex/responses" and provider.last.fold
    assert not any(probe.headers["upgrade"] for probe in provider.probes)


def test_pi_sends_anthropic_whole_histories_and_no_threads(start, provider, home):
    name_upstreams(home, provider)
    agent = replace(PI, files={})
    provider.default = Model(agent, provider, folds=1)
    start(agent, *RUN, "pi", "--model", "anthropic/claude-opus-5-5", "-p", TASK)
    assert provider.last.route == "/anthropic/v1/messages" and provider.last.fold
    assert not any("thread" in request.json for request in provider.requests)


def test_opencode_folds_on_a_chatgpt_login(start, provider, home):
    name_upstreams(home, provider)
    auth = {"openai": OAUTH | {"accountId": "a"}}
    files = OPENCODE.files | {".local/share/opencode/auth.json": json.dumps(auth)}
    off = {"OPENAI_API_KEY": "", "OPENCODE_DISABLE_DEFAULT_PLUGINS": ""}
    agent = replace(OPENCODE, files=files, variables=OPENCODE.variables | off)
    provider.default = Model(agent, provider, folds=1)
    start(agent, *RUN, "opencode", "run", "-m", "openai/gpt-5.5", TASK)
    assert provider.last.route == "/chatgpt/responses" and provider.last.fold
    assert provider.last.headers["authorization"] == f"Bearer {LOGIN}" and not provider.summaries


@pytest.mark.parametrize(
    ("agent", "path", "plugin"),
    [
        (PI, ".pi/agent/extensions/fanfold.js", pi_extension),
        (OPENCODE, ".config/opencode/plugins/fanfold.js", opencode_plugin),
    ],
    ids=["pi", "opencode"],
)
@pytest.mark.parametrize("port", ["closed", "silent"])
def test_a_client_works_when_fanfold_is_gone(
    start, provider, closed_url, agent, path, plugin, port
):
    provider.default = "Still here."
    with socket.create_server(("127.0.0.1", 0)) as silent:  # as a service manager keeps it
        url = closed_url if port == "closed" else f"http://127.0.0.1:{silent.getsockname()[1]}"
        gone = Hookup(("/no/such/fanfold",), url, f"{url}/relay")
        agent = replace(agent, files=agent.files | {path: plugin(gone)})
        assert "Still here." in start(agent, agent.name, *agent.arguments, TASK).stdout
    assert provider.last.headers["x-fanfold-session"]
