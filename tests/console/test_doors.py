"""Every page of conversations that came in other ways than through the proxy."""

import html
import re
from pathlib import Path

import httpx2
import pytest

from support import Conversation, png
from support.postgres import database, postgres  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/session.json"
TABS = ("", "/view", "/m1", "/summary", "/anatomy", "/export", "/view/export")


@pytest.fixture
def read():
    with httpx2.Client(trust_env=False, timeout=60, follow_redirects=True) as http:
        yield lambda url: html.unescape(http.get(url).raise_for_status().text)


@pytest.mark.parametrize("command", ["compact", "import"])
def test_a_file(console, cli, read, command):
    assert cli(command, EXAMPLE).status == 0
    server = console()
    assert "The March report" in read(server.link)
    assert all("The March report" in read(server.address() + tab) for tab in TABS)
    assert ("Manually compacted" in read(server.address())) == (command == "compact")


def test_folding_a_copy_of_a_running_conversation_dims_nothing(console, cli, read, tmp_path):
    server = console()
    Conversation("chat", server.url).user("Fix the importer.").work(14).send()
    read(server.link)
    (copy := tmp_path / "copy.json").write_text(read(f"{server.address()}/export"))
    assert cli("compact", copy).status == 0
    assert server.context.folds("last")
    assert not re.search(r'class="(divider|message \w+ folded)', read(server.address()))


def test_a_fork_from_the_library_on_each_database(console, read, database):  # noqa: F811
    server = console(database=str(database), budget=3_000, summary_enabled=False)
    first = Conversation("messages").user("Fix the importer.", png(40, 30)).work(14)
    for client in (first, *(first.fork().assistant(text).user("Why?") for text in ("Yes.", "No."))):
        view = server.context.prepare(client.body())
        server.context.observe(view, view.tokens)
    assert "· fork" in read(server.link)
    assert all("Fix the importer." in read(server.address() + tab) for tab in TABS)
    assert "Auto-compacted context" in read(server.address())
    assert "<mark>importer</mark>" in read(f"{server.root}/search?q=importer")
