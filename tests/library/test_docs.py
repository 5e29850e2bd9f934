"""The examples in docs/library.md and docs/recipes.md, run as they are printed."""

import asyncio
import inspect
import re
from pathlib import Path

import pytest

from support import Call, Reply, prose
from support.provider import SUMMARY

DOCS = Path(__file__).parents[2] / "docs"
RULE = "Never ship on Fridays."
BOT = "A support bot"


def examples(text):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


SECTIONS = (part.partition("\n") for part in (DOCS / "recipes.md").read_text().split("\n## ")[1:])
RECIPES = {title: examples(text) for title, _, text in SECTIONS}


def run(code):
    names = {"__name__": "example"}
    exec(compile(code, "<example>", "exec"), names)
    return names


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    variables = {
        "OPENAI_BASE_URL": f"{provider.url}/v1",
        "ANTHROPIC_BASE_URL": provider.url,
        "ANTHROPIC_BEDROCK_BASE_URL": provider.url,
        "OPENAI_API_KEY": "test",
        "ANTHROPIC_API_KEY": "test",
        "AWS_BEARER_TOKEN_BEDROCK": "test",
        "AWS_REGION": "eu-west-1",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_the_library_page(provider):
    provider.default = SUMMARY
    run(examples((DOCS / "library.md").read_text()))
    assert RULE in provider.folds[0]


@pytest.mark.parametrize(
    "title", [pytest.param(t, marks=[] if t == BOT else pytest.mark.recipes) for t in RECIPES]
)
def test_a_recipe_outlives_the_window(provider, title):
    """The window is smaller than fanfold believes, so all but the bot meet an overflow too."""
    provider.window = 9000 if title == BOT else 6000
    ask = run(RECIPES[title])["ask"]
    with asyncio.Runner() as runner:
        for turn in range(30):
            provider.script(said := prose(600, turn))
            answer = ask(f"Question {turn}?" if turn else RULE)
            assert (runner.run(answer) if inspect.iscoroutine(answer) else answer) == said
    assert len(provider.folds) >= 2
    assert RULE in provider.last.fold
    assert len(provider.overflows) == (title != BOT)


def test_the_bot_recalls_and_forgets(provider):
    bot = run(RECIPES[BOT])
    bot["ask"]("My order is A-1047.", "ada")
    for customer, found in (("ada", True), ("bo", False)):
        provider.script(Reply(calls=[Call("recall", {"query": "order"})]), "Here.")
        assert bot["ask"]("Which was it?", customer) == "Here."
        assert ("A-1047" in provider.last.messages[-1]["content"]) == found
    bot["forget"]("ada")
    assert not bot["context"].conversations(owner="ada")
    assert bot["context"].conversations(owner="bo")
