"""Claude Code keeps its pins and its recall when it switches the model or compacts by itself."""

import pytest

from fanfold.recall.answering import Recall
from support import Reply, prose
from support.agents import CLAUDE, TASK

pytestmark = pytest.mark.clients

PIN = "Amounts are in euros."


def test_another_model_and_compact_keep_pins_and_recall(start, serve, provider):
    proxy = serve()
    provider.default = lambda request: prose(60, len(provider.requests))

    def claude(*arguments):
        base = f'{{"env": {{"ANTHROPIC_BASE_URL": "{proxy.url}"}}}}'
        start(CLAUDE, "claude", "--settings", base, *CLAUDE.arguments, *arguments)

    provider.script(Reply(calls=[CLAUDE.shell("echo plum$((6*7))tree")]))
    claude(TASK)
    proxy.context.pin("last", PIN)
    for model in ("claude-sonnet-4-5", "claude-opus-5-5"):
        claude("-c", "--model", model, "Go on.")
        assert PIN in provider.last.fold and len(proxy.context.conversations()) == 1

    claude("-c", "/compact")
    claude("-c", "Go on.")
    assert PIN in provider.last.fold and "plum42tree" not in provider.last.text
    recall = Recall.of_handle(proxy.context.archive, provider.last.text, "local", "conversation")
    assert "plum42tree" in recall.answer({"query": "plum42tree"}).text.partition("\n")[2]
    assert [found.relation for found in proxy.context.conversations()] == ["compacted", None]
