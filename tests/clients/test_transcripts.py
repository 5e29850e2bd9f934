"""What real agents write down, without fanfold, is found and read as they sent it."""

import json
from dataclasses import replace

import pytest

from fanfold.transcripts import read_transcripts
from support import Reply
from support.agents import CLAUDE, CODEX, GEMINI, OPENCODE, PI, TASK
from support.doors import FANFOLD

pytestmark = pytest.mark.clients

WITH_A_KEY = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
GEMINI_SETTINGS = json.loads(GEMINI.files[".gemini/settings.json"]) | WITH_A_KEY
AGENTS = {
    "claude-code": CLAUDE,
    "codex": CODEX,
    "opencode": OPENCODE,
    "pi": PI,
    "gemini-cli": replace(GEMINI, files={".gemini/settings.json": json.dumps(GEMINI_SETTINGS)}),
}


@pytest.mark.parametrize("client", AGENTS)
def test_replay_finds_an_agents_own_transcript(start, provider, client):
    agent, sizes = AGENTS[client], []

    def model(request):
        if '"tools"' not in json.dumps(request.json) or TASK not in request.text:
            return "A title"
        sizes.append(request.tokens)
        return Reply(calls=[agent.shell("cat note0.txt")]) if len(sizes) == 1 else "All read."

    provider.default = model
    start(agent, agent.name, *agent.arguments, TASK)
    report = json.loads(start(agent, *FANFOLD, "replay", "--json").stdout)
    [found] = report["conversations"]
    assert (found["client"], found["sizes"]["recorded"], report["errors"]) == (client, sizes, [])
    words = "\n".join(item.plain() for item in read_transcripts(found["path"])[0].items())
    assert all(text in words for text in (TASK, "cat note0.txt", "plum0tree", "All read."))
