import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from fanfold.settings import PROVIDERS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Page(NamedTuple):
    path: Path
    tokens: list

    def examples(self, *languages):
        """An indented block is shell."""
        blocks = (token for token in self.tokens if token.type in ("fence", "code_block"))
        return [
            block.content
            for block in blocks
            if (block.info if block.type == "fence" else "sh") in languages
        ]

    def inline(self, kind):
        return [part for token in self.tokens for part in token.children or () if part.type == kind]


def read(path):
    return Page(path, MarkdownIt().enable("table").parse(path.read_text("utf-8")))


def pytest_generate_tests(metafunc):
    """A test that takes `page` gets each one; with `@languages`, each that has such an example."""
    if "page" in metafunc.fixturenames:
        pages = list(map(read, PAGES))
        if wanted := metafunc.definition.get_closest_marker("languages"):
            others = wanted.kwargs.get("but", ())
            pages = [p for p in pages if p.examples(*wanted.args) and p.path.name not in others]
        metafunc.parametrize("page", pages, ids=lambda page: page.path.name)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def upstreams(provider, monkeypatch):
    """Every provider that an example names is the scripted one. Returns the variables for that."""
    for name in PROVIDERS:
        monkeypatch.setitem(PROVIDERS, name, provider.url)
    variables = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
    for name, value in (variables | {"OPENAI_API_KEY": "test"}).items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory and the user's home, with the bundled example in it."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path
