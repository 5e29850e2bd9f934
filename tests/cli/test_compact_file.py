import codecs
import gzip
import json
import re
from pathlib import Path

import pytest

from support import Conversation, wire
from support.conversation import http

EXAMPLE = Path(__file__).parents[2] / "examples" / "session.json"
RULE = "Never touch the billing tables."
LINE = re.compile(r"Manually compacted context: ([\d,]+) → ([\d,]+) tokens \(\d+% reduction\)")


def long_conversation(dialect, url=""):
    return Conversation(dialect, url).user(RULE).work(30).assistant("Read.").user("Go on.")


@pytest.fixture
def save(tmp_path):
    def write(value, name="request.json"):
        path = tmp_path / name
        path.write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
        return path

    return write


def without_handles(text):
    return re.sub(r"fold-[0-9a-f]{24,}", "", text)


def test_folds_a_small_request_into_one_that_the_provider_takes(cli, save, dialect, provider):
    path = save(long_conversation(dialect).body(temperature=0.5))
    before = path.read_bytes()
    result = cli("compact", path, "--json")
    sizes = [int(size.replace(",", "")) for size in LINE.search(result.err).groups()]
    assert sizes[1] < sizes[0] / 2
    assert http.post(provider.url + wire.PATHS[dialect], json=json.loads(result.out)).is_success
    assert RULE in provider.last.fold
    assert provider.last.json["temperature"] == 0.5
    assert path.read_bytes() == before


def test_a_list_of_messages_comes_back_as_a_list(cli, save, dialect):
    history = long_conversation(dialect).history
    folded = json.loads(cli("compact", save(history), "--json").out)
    assert isinstance(folded, list)
    assert len(folded) < len(history)
    assert folded[-1] == history[-1]


def test_the_refs_in_the_fold_resolve_afterwards(cli, save, dialect, home, tmp_path):
    talk = long_conversation(dialect)
    result = cli("compact", save(talk.body()), "-o", tmp_path / "out.json")
    assert str(home / "archive.db") in result.out
    numbers = {int(n) for n in re.findall(r"\bm(\d+)\b", (tmp_path / "out.json").read_text())}
    assert numbers
    for number in numbers:
        shown = cli("show", "last", f"m{number}", "--json")
        assert json.loads(shown.out) == [talk.history[number - 1]]


def test_the_example_folds_the_same_way_every_time(cli, listed):
    first, second = (cli("compact", EXAMPLE, "--json") for _ in range(2))
    assert without_handles(first.out) == without_handles(second.out)
    assert "Never edit anything under statements/" in first.out
    assert re.search(r"(\d+) of the user's \1 messages, word for word", first.err)
    assert len(listed()) == 1


def test_a_second_run_follows_its_own_settings(cli):
    usual = cli("compact", EXAMPLE, "--json")
    small = cli("compact", EXAMPLE, "--json", "--budget", "3k")
    assert len(small.out) < len(usual.out) * 0.7
    assert json.loads(cli("show", "last", "--view", "--json").out) == json.loads(small.out)


def test_what_cannot_shrink_comes_back_unchanged_and_is_not_stored(cli, save, listed):
    body = Conversation("chat").user("Hello").assistant("Hi").user("Bye").body()
    result = cli("compact", save(body), "--json")
    assert (result.status, json.loads(result.out)) == (0, body)
    assert "No fold was made" in result.err
    assert listed() == []


def test_folding_a_copy_leaves_the_running_conversation_alone(
    cli, serve, provider, stored, tmp_path
):
    talk = long_conversation("chat", serve().url)
    talk.send()
    stored(1)
    cli("export", "last", "-o", tmp_path / "copy.json")
    assert LINE.search(cli("compact", tmp_path / "copy.json").out)
    talk.ask("And now?")
    assert provider.last.fold is None


@pytest.mark.parametrize(
    "form",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        gzip.compress,
    ],
    ids=["bom", "crlf", "gzip"],
)
def test_other_ways_of_saving_give_the_same_fold(cli, save, form):
    text = json.dumps(long_conversation("chat").body(), indent=2).encode()
    clean, other = (cli("compact", save(data), "--json") for data in (text, form(text)))
    assert without_handles(other.out) == without_handles(clean.out) != ""


def test_reads_standard_input(cli_process):
    result = cli_process("compact", "-", "-o", "-", input=EXAMPLE.read_text())
    assert "[fanfold]" in json.loads(result.out)["messages"][1]["content"]


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_never_overwrites_its_input(cli, save, tmp_path, link, listed):
    path = output = save(long_conversation("chat").body())
    before = path.read_bytes()
    if link:
        getattr(output := tmp_path / "other.json", link)(path)
    result = cli("compact", path, "-o", output)
    assert (result.status, path.read_bytes(), listed()) == (2, before, [])
    assert "is the input" in result.err


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"notes",
        b"\x89PNG\xff",
        b'{"name": "x"}',
        b"[]",
        b"[1, 2]",
        b'{"messages": [{"content": "x"}]}',
        b'{"messages": [{"role": "system", "content": "x"}]}',
        b'{"messages": [{"role": "user", "content": "x"}',
        b"[" * 100_000,
        b'{"role": "user", "content": "x"}\n{"note": "y"}\n',
    ],
    ids=lambda content: repr(content[:40]),
)
def test_a_file_that_is_no_conversation_gets_one_line(cli, save, content):
    path = save(content)
    result = cli("compact", path, "--json")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert result.err.count(str(path)) == 1


def test_a_missing_file_or_a_folder_is_named(cli, tmp_path):
    for path in (tmp_path / "missing.json", tmp_path):
        result = cli("compact", path)
        assert result.status == 2
        assert str(path) in result.err


def test_a_file_goes_to_no_model_but_a_named_summariser(cli, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-not-a-real-key")
    cli("compact", EXAMPLE, "--upstream", provider.url)
    assert not provider.summaries
    flags = "--summary-model", "gpt-5-mini", "--summary-url", provider.url
    result = cli("compact", EXAMPLE, "--json", "--focus", "the refunds", *flags)
    assert "the refunds" in provider.summaries[-1].text
    assert provider.default_summary in result.out
    assert json.loads(cli("usage", "last", "--json").out)["summaries"]["calls"] == 1


def test_status_tells_of_a_files_fold(cli):
    assert cli("compact", Path(__file__).parents[2] / "examples/session.json").status == 0
    assert "fold 1: 20" in cli("status").out
