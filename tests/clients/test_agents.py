"""Real agents finish a task through fanfold, recall an original, and can leave again."""

import itertools
import json
import re
from dataclasses import replace

import pytest

from support import Raw, Reply, Usage, render
from support.agents import (
    CLAUDE,
    CODEX,
    CODEX_QUIET,
    GEMINI,
    MINI,
    OPENCODE,
    PI,
    TASK,
    Model,
    name_upstreams,
    token,
)
from support.doors import FANFOLD
from support.wire import text_of

pytestmark = pytest.mark.clients

BUDGET = "10000"
RUN = [*FANFOLD, "run", "--budget", BUDGET, "--"]
SONNET = "anthropic/claude-sonnet-4-5"
AGENTS = {
    "claude": CLAUDE,
    "codex": CODEX,
    "opencode on chat": OPENCODE,
    "opencode on messages": replace(OPENCODE, arguments=["run", "-m", SONNET]),
    "pi on chat": PI,
    "pi on messages": replace(PI, arguments=["--model", "anthropic/claude-opus-5-5", "-p"]),
    "gemini": GEMINI,
    "mini": MINI,
}


def check_task(model, provider):
    assert len(provider.folds) >= 3 and all(r.status == 200 for r in provider.requests)
    assert len(model.steps) > 2 * len(provider.folds)
    for earlier, later in itertools.pairwise(model.steps):
        assert later.extends(earlier) == (later.fold == earlier.fold)
    assert all(TASK in fold for fold in provider.folds)


@pytest.mark.parametrize("name", AGENTS)
def test_a_task_takes_three_folds_and_a_recall(start, provider, name):
    agent = AGENTS[name]
    provider.default = model = Model(agent, provider)
    done = start(agent, *RUN, agent.name, *agent.arguments, TASK)
    check_task(model, provider)
    if agent.recall:
        assert "the password of note 0 is plum0tree" in text_of(model.steps[-1].entries[-2:])
    assert re.search(rf"fanfold: \d+ requests, {len(provider.folds)} folds, estimated", done.stderr)
    for path, content in agent.files.items():
        assert (start.user / path).read_text() == content.replace("$URL", provider.url)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_task_through_fanfold_serve(start, provider, serve_process, name):
    url = serve_process("--budget", BUDGET).url
    files = {path: text.replace("$URL", url) for path, text in AGENTS[name].files.items()}
    agent = replace(AGENTS[name], files=files, recall=None)
    provider.default = model = Model(agent, provider)
    start(agent, agent.name, *agent.arguments, TASK)
    check_task(model, provider)


def outgrow_the_window(start, provider, agent):
    """Does the task, in a window that holds each view but not the whole history."""
    provider.default = model = Model(replace(agent, recall=None), provider, folds=5)
    done = start(agent, *RUN, agent.name, *agent.arguments, TASK)
    assert f"`fanfold run -- {agent.name} " in done.stderr and "/compact" in done.stderr
    provider.window = max(request.tokens for request in model.steps) + 4000
    assert model.steps[0].tokens + 1400 * (len(model.steps) - 1) > provider.window


def test_claude_code_compacts_through_fanfold_and_resumes_without_it(start, provider):
    outgrow_the_window(start, provider, CLAUDE)
    provider.default = "<summary>Most notes have been read.</summary>"
    start(CLAUDE, *RUN, "claude", "--continue", "-p", "/compact")
    assert provider.last.fold and "Respond with TEXT ONLY" in provider.last.text
    provider.default = "Still here."
    assert "Still here." in start(CLAUDE, "claude", "--continue", "-p", "Go on.").stdout
    assert "Most notes have been read." in provider.last.text and not provider.last.fold
    assert not provider.overflows


def test_codex_compacts_through_fanfold_and_resumes_without_it(start, provider):
    outgrow_the_window(start, provider, CODEX)
    compacted = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}

    def answer(request):
        if request.entries[-1].get("type") != "compaction_trigger":
            return "Still here."
        assert request.fold
        response = render.document("responses", Reply(), request.json, Usage(request.tokens))
        return Raw(200, tuple(render.events("responses", response | {"output": [compacted]}, {})))

    provider.default = answer
    resume = ["exec", "resume", "--last", "Go on."]
    # Without a terminal there is no /compact, and a low limit asks for the same.
    start(CODEX, *RUN, "codex", "-c", "model_auto_compact_token_limit=1000", *resume)
    assert "Still here." in start(CODEX, "codex", *resume).stdout
    assert b"c2VhbGVk" in provider.last.raw and not provider.last.fold
    assert not provider.overflows


def test_a_claude_login_goes_to_anthropic_and_pays_for_no_narrative(start, provider, home):
    name_upstreams(home, provider)
    login = {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up", "ANTHROPIC_API_KEY": ""}
    agent = replace(CLAUDE, files={}, variables=CLAUDE.variables | login)
    provider.default = Model(agent, provider, folds=1)
    done = start(agent, *RUN, "claude", *agent.arguments, TASK)
    assert provider.last.route == "/anthropic/v1/messages" and provider.last.fold
    assert provider.last.headers["authorization"] == "Bearer sk-ant-oat01-made-up"
    assert re.search(r"saving -?[\d,]+ tokens", done.stderr) and not provider.summaries


def test_a_chatgpt_login_goes_to_chatgpt_and_pays_for_no_narrative(start, provider, home):
    name_upstreams(home, provider)
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up"}
    made_up = token(exp=4_000_000_000, **{"https://api.openai.com/auth": account})
    tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), made_up)
    auth = {"tokens": {**tokens, "account_id": "made-up"}, "last_refresh": "2090-01-01T00:00:00Z"}
    files = {".codex/config.toml": CODEX_QUIET, ".codex/auth.json": json.dumps(auth)}
    agent = replace(CODEX, files=files, variables={"OPENAI_API_KEY": ""})
    provider.default = Model(agent, provider, folds=1)
    done = start(agent, *RUN, "codex", *agent.arguments, TASK)
    assert provider.last.route == "/chatgpt/responses" and provider.last.fold
    assert provider.last.headers["authorization"] == f"Bearer {made_up}"
    assert re.search(r"saving -?[\d,]+ tokens", done.stderr) and not provider.summaries


def test_managed_deny_rules_still_hold_after_a_yes(start, provider, home):
    name_upstreams(home, provider)
    policy = {".claude/remote-settings.json": '{"permissions": {"deny": ["Bash(cat *)"]}}'}
    agent = replace(CLAUDE, files=policy)
    provider.script(Reply(calls=[agent.shell("cat note0.txt")]))
    start(agent, *FANFOLD, "run", "--yes", "--", "claude", *agent.arguments, TASK)
    assert "plum0tree" not in provider.last.text and "denied" in provider.last.text
    assert (start.user / ".claude/remote-settings.json").exists()  # so the next run asks too


def test_pi_still_knows_deepseek_by_its_url(start, provider):
    mine = {"baseUrl": "$URL/api.deepseek.com/v1", "apiKey": "x", "api": "openai-completions"}
    models = {"providers": {"mine": {**mine, "models": [{"id": "m", "reasoning": True}]}}}
    agent = replace(PI, files={".pi/agent/models.json": json.dumps(models)})
    for runner in ([], RUN):
        start(agent, *runner, "pi", "--model", "mine/m", "-p", TASK)
    direct, folded = provider.requests
    assert "thinking" in direct.json and direct.json.keys() == folded.json.keys()


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_without_a_budget_a_fold_comes_before_the_clients_own(start, provider, name):
    """The provider counts many times more, so that few steps fill it."""
    agent = replace(AGENTS[name], recall=None)
    provider.scale, provider.default = 8, Model(agent, provider, folds=1)
    model = ["--model", "claude-opus-4-8"] if name == "claude" else []
    start(agent, *FANFOLD, "run", "--budget", "0", "--", name, *model, *agent.arguments, TASK)
    assert provider.folds and max(r.tokens for r in provider.requests) * 8 > 180_000
    sent = b"".join(request.raw for request in provider.requests)
    assert b'"compaction_trigger"' not in sent and b"Respond with TEXT ONLY" not in sent
    summary = provider.summaries[0]
    assert len(summary.entries) > 2 and "safeguards" not in summary.json  # the view, from the cache
