"""Real agents that were given the proxy's MCP endpoint by hand, under a name of their user's."""

import json
from dataclasses import replace

import pytest

from support import Call
from support.agents import CLAUDE, CODEX, TASK, Model

pytestmark = pytest.mark.clients


def claude(mcp):
    servers = json.dumps({"mcpServers": {"past": {"type": "http", "url": mcp}}})
    flags = [f"--mcp-config={servers}", "--allowedTools=Bash,mcp__past", "-p"]
    return replace(CLAUDE, arguments=flags, recall=lambda given: Call("mcp__past__recall", given))


def codex(mcp):
    settings = (f'url="{mcp}"', "required=true", 'default_tools_approval_mode="approve"')
    flags = [*CODEX.arguments, *(f"-cmcp_servers.past.{setting}" for setting in settings)]
    script = "text(await tools.mcp__past__recall({}))"
    return replace(
        CODEX, arguments=flags, recall=lambda given: Call("exec", script.format(json.dumps(given)))
    )


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (claude, "call mcp__past__recall (load it with ToolSearch) with the handle"),
        (codex, "call tools.mcp__past__recall inside exec with the handle"),
    ],
    ids=["claude", "codex"],
)
def test_the_fold_names_the_tool_and_the_call_works(start, provider, serve_process, make, named):
    url = serve_process("--budget", 24_000).url
    agent = make(f"{url}/fanfold/mcp")
    files = {name: text.replace("$URL", url) for name, text in agent.files.items()}
    provider.default = model = Model(agent, provider, folds=1)
    start(replace(agent, files=files), agent.name, *agent.arguments, TASK)
    assert named in provider.folds[0]
    assert "Quoted from the past" in json.dumps(model.steps[-1].messages[-3:])
