"""What the pages link to and name exists, and their settings and programs work."""

import json
import re
import tomllib
import types

import pytest
import yaml

from fanfold.fleets.definition import read_definition
from fanfold.settings.reading import check
from fanfold.transcripts import reading


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere(page):
    links = [link.attrs["href"] for link in page.inline("link_open")]
    for link in links + [image.attrs["src"] for image in page.inline("image")]:
        file, _, anchor = link.partition("#")
        if "://" not in link:
            assert (target := page.path.parent / (file or page.path.name)).exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_changelogs_links_lead_somewhere(root):
    for file, anchor in re.findall(
        r"\((docs/.+?)#(.+?)\)", (root / "CHANGELOG.md").read_text("utf-8")
    ):
        assert anchor in anchors(root / file), anchor


def test_the_source_files_that_are_named_exist(page, root):
    folders = ("src", "tests", "benchmarks", "scripts")
    files = [f"/{path.relative_to(root)}" for name in folders for path in (root / name).rglob("*")]
    for code in page.inline("code_inline"):
        for name in re.findall(r"(?<![\w/.~*])[\w/]+\.py\b", code.content):
            is_made_up = name.startswith("src/") and "fanfold" not in name
            assert is_made_up or any(file.endswith(f"/{name}") for file in files), name


def test_the_readme_lists_every_page(root):
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", (root / "README.md").read_text("utf-8"))
    assert set(listed) == {path.name for path in (root / "docs").glob("*.md")}


def test_the_real_fold_is_what_its_command_prints(root, cli, folder):
    page = (root / "docs/ledger.md").read_text("utf-8")
    result = cli(*re.search(r"`fanfold (compact .*?)`", page)[1].split())
    sent = "\n".join(message["content"] or "" for message in json.loads(result.out)["messages"])
    shown = re.findall(r"^(`+)text\n(.*?)\n\1$", page, re.DOTALL | re.MULTILINE)
    assert len(shown) == 2
    for _, text in shown:
        assert re.sub(r"fold-\d+", "", text) in re.sub(r"fold-\d+", "", sent)


@pytest.mark.languages("toml", "yaml", "json")
def test_settings_are_accepted(page):
    for text in page.examples("toml"):
        assert check(tomllib.loads(text))
    for text in page.examples("yaml"):
        assert read_definition(yaml.safe_load(text), by_admin=True)[1] == []
    for text in page.examples("json"):
        assert json.loads(text)


@pytest.mark.languages("python", but=("programs.md", "recipes.md"))  # tests/library has those
def test_programs_run(page, upstreams, folder):
    exec("\n".join(page.examples("python")), {"__name__": "example"})


def test_the_example_of_a_transcript_format_reads_a_file(root, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    text = (root / "docs/architecture.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], vars(module))
    monkeypatch.setattr(reading, "_FORMATS", (module,))
    lines = [{"speaker": "user", "said": "Hi"}, {"speaker": "user"}]
    lines += [{"speaker": "assistant", "said": "Hello"}]
    (file := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (transcript,) = reading.read_transcripts(file)
    assert [item.plain() for item in transcript.items()] == ["Hi", "Hello"]
    assert transcript.skipped.total() == 1
