"""The examples in docs/programs.md and docs/recipes.md, run as they are printed."""

import asyncio
import base64
import inspect
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import Call, Reply, png, prose
from support.provider import RECORD, SUMMARY

DOCS = Path(__file__).parents[2] / "docs"
RULE = "Never ship on Fridays."
BOT, TYPESCRIPT = "A support bot", "TypeScript with the Vercel AI SDK"
IMAGE = png(40, 30)
ENCODED = base64.b64encode(IMAGE).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"
# Makes the TypeScript recipe answer a line with a line.
NODE_LOOP = """
import { createInterface } from "node:readline";
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await ask(JSON.parse(line))));
}
"""


def examples(text):
    return "\n".join(re.findall(r"^```(?:python|ts)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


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


def test_the_page_for_programs(provider):
    provider.default = SUMMARY
    run(examples((DOCS / "programs.md").read_text()))
    assert RULE in provider.folds[0]


def each(titles):
    return [pytest.param(t, marks=[] if t == BOT else pytest.mark.recipes) for t in titles]


@pytest.fixture
def ask(title, request):
    """The recipe's `ask`, as a plain function."""
    if title == TYPESCRIPT:
        yield request.getfixturevalue("ask_in_node")
        return
    own = run(RECIPES[title])["ask"]
    with asyncio.Runner() as runner:
        yield (lambda said: runner.run(own(said))) if inspect.iscoroutinefunction(own) else own


@pytest.fixture
def ask_in_node(provider, serve_process, home, tmp_path):
    home.mkdir(exist_ok=True)
    (home / "fanfold.toml").write_text(
        f'summary.enabled = false\n[upstreams]\nopenai = "{provider.url}"\n'
    )
    proxy = serve_process("--budget", "8k")
    (tmp_path / "node_modules").symlink_to(Path(__file__).with_name("node") / "node_modules")
    (program := tmp_path / "recipe.mts").write_text(RECIPES[TYPESCRIPT] + NODE_LOOP)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PROXY_URL": proxy.url}
    with subprocess.Popen(["node", program], env=environment, **pipes) as node:

        def ask(said):
            print(json.dumps(said), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield ask
        node.kill()


def with_image(title, text):
    """A user's message with a picture, as each framework takes one."""
    if title == "Pydantic AI":
        from pydantic_ai import BinaryContent

        return [text, BinaryContent(IMAGE, media_type="image/png")]
    if title == "OpenAI Agents SDK":
        image = {"type": "input_image", "image_url": DATA_URL, "detail": "auto"}
        return [{"role": "user", "content": [{"type": "input_text", "text": text}, image]}]
    source = {"type": "base64", "media_type": "image/png", "data": ENCODED}
    image = {
        "Anthropic SDK": {"type": "image", "source": source},
        TYPESCRIPT: {"type": "file", "mediaType": "image/png", "data": ENCODED},
    }.get(title, {"type": "image_url", "image_url": {"url": DATA_URL}})
    return [{"type": "text", "text": text}, image]


def talk(ask, provider, turns):
    for turn in range(1, turns):
        provider.script(said := prose(600, turn))
        assert ask(f"Question {turn}?") == said


@pytest.mark.parametrize("title", each(RECIPES))
def test_a_recipe_outlives_the_window(provider, title, ask):
    """The window is smaller than fanfold believes, so all but the bot meet an overflow too."""
    provider.window = 9000 if title == BOT else 6000
    ask(RULE)
    talk(ask, provider, 30)
    assert len(provider.folds) >= 2
    assert RULE in provider.last.fold
    assert len(provider.overflows) == (title != BOT)


@pytest.mark.parametrize("title", each(title for title in RECIPES if title != "LiteLLM"))
def test_a_recipes_model_recalls_words_and_an_image(provider, title, ask):
    provider.script(f"{prose(300)} The parcel is ZX-9041. {prose(300, 99)}")
    ask(with_image(title, RULE))
    talk(ask, provider, 16)
    assert ENCODED not in provider.last.raw.decode()
    handle = re.search(r"call recall with the handle (fold-\w+)", provider.last.fold)[1]
    for arguments, wanted in (
        ({"query": "parcel"}, "ZX-9041"),
        ({"ref": "m1"}, DATA_URL if title != "Anthropic SDK" else f'"data": "{ENCODED}"'),
        ({"ref": "m999"}, "there is no m999"),
    ):
        provider.script(Reply(calls=[Call("recall", {"handle": handle, **arguments})]), "Here.")
        assert ask("What was it?") == "Here."
        newest = json.dumps(provider.last.messages[-2:]).partition(RECORD.strip())[0]
        assert wanted in newest
        # As an image, and not as text that holds its bytes.
        assert ENCODED not in newest or re.search(r'"type": "(input_)?image', newest)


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
