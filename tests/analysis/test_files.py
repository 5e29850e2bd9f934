"""What is held as a file's text is that file's, as it stands, or is marked."""

import json
import random

import pytest

from fanfold.folding.analysis.passage_store import PassageStore
from fanfold.folding.analysis.passages import HOLE, cut_file
from fanfold.folding.analysis.speakers import spans_of
from fanfold.folding.analysis.tool_calls import steps_of
from fanfold.items import Item, Part

PATH = "/app/src/steps.py"


def function(name, indent="", statements=3):
    body = "\n".join(
        f"{indent}    total_{n} = add_up(records, '{name}', {n})\n" for n in range(statements)
    )
    return f"{indent}# Adds up.\n{indent}def {name}(records):\n{body}"


SOURCE = "\n\n".join(map(function, ("price", "weight", "volume")))


class Files(PassageStore):
    def call(self, tool, output="Done.", /, **arguments):
        call = Part("call", json.dumps(arguments), "1", tool)
        for step in steps_of(call, Part("result", output, "1")):
            self.apply(len(self.mentions) + len(self.sources), *step)
        return self

    def fresh(self, path=PATH):
        held = (s for s in self.sources if s.path == path and s.origin in ("read", "written"))
        return "".join(passage.text for s in held if s.stale is None for passage in s.passages)


@pytest.fixture
def files():
    return Files().call("Read", SOURCE, file_path=PATH)


@pytest.mark.parametrize(
    "command",
    [
        "sed -i '' 's/a/b/' src/steps.py",
        "cd src && perl -pi -e 's/a/b/' steps.py",
        "make\nsort x > /app/src/steps.py",
        "echo x | tee -a src/steps.py",
        "grep -rl a . | xargs sed -i s/a/b/",
        "find . -name '*.py' -exec sed -i s/a/b/ {} +",
        'for f in src/*.py; do sed -i s/a/b/ "$f"; done',
        "git checkout main",
        "git checkout -- src",
        "git restore .",
        "git stash",
        "git reset --hard HEAD~1",
        "git pull --rebase",
        "git apply fix.patch",
        "patch -p1 < fix.patch",
        "gh pr checkout 7",
        "uv run ruff format",
        "ruff check --fix .",
        "python -m black src",
        "npx prettier --write .",
        "make fmt",
        "npm run lint -- --fix",
        "mv src/steps.py src/old.py",
        "cp /tmp/steps.py src/",
        "rm -rf src",
        "python scripts/codemod.py",
        "./tidy src/steps.py",
        "python -c \"open('src/steps.py', 'w').write('')\"",
        "bash -c 'git stash pop'",
    ],
)
def test_a_command_that_may_change_a_file_marks_it(files, command):
    assert files.call("bash", command=command).fresh() == ""


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q src/steps.py > /tmp/log.txt 2>&1",
        "python src/steps.py",
        "git status && git diff && git add -A && git commit -m 'sed -i src/steps.py > x'",
        "git checkout -b fix",
        "git stash list",
        "git restore --staged src/steps.py",
        "git reset HEAD~1",
        "ruff check . && ruff format --check .",
        "gofmt -w .",
        "make test",
        "npm run format:check",
        "cp src/steps.py /tmp/copy.py",
        "sed -i s/a/b/ src/other_steps.py",
        "rm -rf build *.log",
        "grep -n 'a > b' src/steps.py",
        "python - <<EOF\nprint(open('src/steps.py').read())\nEOF",
    ],
)
def test_a_harmless_command_does_not(files, command):
    assert files.call("bash", command=command).fresh() == SOURCE
    assert PATH not in files.changed


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("add_review_comment", {"path": PATH, "content": "Looks wrong."}),
        ("git_log", {"path": PATH, "after": "2024"}),
        ("search_files", {"path": PATH, "search": "a", "replace": "b"}),
        ("create_or_update_file", {"repo": "shop", "path": PATH, "content": "x"}),
        ("get_file_contents", {"repo": "shop", "path": PATH}),
        ("read_file_metadata", {"path": PATH}),
        ("open_review", {"path": PATH}),
        ("show_diff", {"path": PATH}),
        ("read_file", {"path": PATH, "revision": "v1"}),
        ("mcp__s3__write_file", {"path": PATH, "content": "x"}),
        ("git_stash_list", {}),
        ("Grep", {"path": PATH, "pattern": "a"}),
        ("Agent", {"subagent_type": "Explore", "prompt": "Find what to fix in it."}),
        ("fetch", {"url": "x", "body": f"*** Begin Patch\n*** Delete File: {PATH}"}),
    ],
)
def test_another_tool_with_a_path_leaves_the_file_alone(files, tool, arguments):
    assert files.call(tool, "Some other text, of some length.", **arguments).fresh() == SOURCE
    assert not files.changed


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Agent", {"prompt": "Fix the totals."}),
        ("move_file", {"source": PATH, "destination": "/app/old.py"}),
        ("str_replace_editor", {"command": "undo_edit", "path": PATH}),
        ("Edit", {"file_path": PATH, "old_string": "text that we never saw", "new_string": ""}),
    ],
)
def test_a_tool_that_may_change_a_file_marks_it(files, tool, arguments):
    assert files.call(tool, **arguments).fresh() == ""


def test_a_script_that_was_written_here_is_read_for_what_it_writes(files):
    files.call("Write", file_path="/tmp/go.py", content="Path('src/steps.py').write_text('')")
    assert files.fresh() == SOURCE
    assert files.call("bash", command="python /tmp/go.py").fresh() == ""


def test_a_notice_marks_a_file_until_it_is_read_again(files):
    text = f"<system-reminder>\nNote: {PATH} was modified, by a linter.\n</system-reminder>"
    (notice,) = spans_of(Item("user", (Part("text", text),)))
    files.changed_outside(5, notice.path)
    assert (files.fresh(), files.changed) == ("", {PATH: 5})
    files.call("Read", "print('all new')\n", file_path=PATH)
    assert [p.text for source in files.sources for p in source.passages] == ["print('all new')\n"]


def test_text_that_is_appended_or_written_by_the_shell_is_known(files):
    assert files.call("append_file", path=PATH, content="x = 1\n").fresh() == f"{SOURCE}x = 1\n"
    assert files.call("bash", command=f"cat > {PATH} <<'EOF'\ny = 2\nEOF").fresh() == "y = 2\n"


@pytest.mark.parametrize(
    "output", ["File unchanged since last read.", "File not found: x", "ENOENT: no such file"]
)
def test_a_read_that_shows_no_text_keeps_the_old(files, output):
    assert files.call("read", output, path=PATH).fresh() == SOURCE


def test_a_file_may_begin_like_a_failure_or_a_wrapper():
    for text in ("Error codes\n\nOne.\nTwo.\n", "Exit code: 1\nWall time: 1\nOutput:\nx\n"):
        assert Files().call("read", text, path=PATH).fresh() == text


def test_files_of_one_name_are_kept_apart():
    files = Files()
    for path in ("a.py", "docs/a.py"):
        files.call("read", SOURCE, path=path)
    files.call("edit", path="a.py", oldText="def price", newText="def cost")
    assert files.fresh("docs/a.py") == SOURCE != files.fresh("a.py")


def test_a_partial_read_replaces_only_the_definitions_that_it_shows(files):
    changed = function("weight").replace("add_up", "sum_of")
    held = files.call("read", changed, path=PATH, offset=9, limit=7).fresh()
    assert function("price") in held and changed in held and function("weight") not in held


def test_passages_are_whole_definitions():
    methods = [function(name, "    ", 6) for name in ("one", "two", "three", "four")]
    long = function("long", statements=70)
    text = "\n\n".join([function("top", statements=20), "class Sums:", *methods, long])
    passages = cut_file(text, 0)
    assert "".join(passage.text for passage in passages) == text
    headers = {passage.text.strip("\n"): passage.header for passage in passages}
    assert headers[function("top", statements=20).strip()] == ""
    assert [headers[method.rstrip()] for method in methods[1:]] == ["class Sums:"] * 3
    first, *rest = (passage for passage in passages if "'long'" in passage.text)
    assert not first.header and {passage.header for passage in rest} == {"def long(records):"}


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_read_and_edited_no_passage_is_untrue(seed):
    rng, files = random.Random(seed), Files()
    lines = "\n".join(function(f"name{n}") for n in range(6)).split("\n")
    for turn in range(25):
        start = rng.randrange(len(lines))
        span = lines[start : start + rng.randint(1, 12)]
        if rng.random() < 0.5:
            shown = "\n".join(f"{start + n}\t{line}" for n, line in enumerate(span, 1))
            files.call("Read", shown, file_path=PATH, offset=start + 1, limit=len(span))
        elif (old := "\n".join(span)).strip() and "\n".join(lines).count(old) == 1:
            new = list(span)
            at = rng.randrange(len(new))
            new[at : at + rng.randint(0, 2)] = [f"    x{turn} = {turn}"] * rng.randint(0, 1)
            files.call("Edit", file_path=PATH, old_string=old, new_string="\n".join(new))
            lines = "\n".join(lines).replace(old, "\n".join(new)).split("\n")
        for source in files.sources:
            for passage in source.passages if source.stale is None else ():
                assert passage is HOLE or passage.text.strip() in "\n".join(lines)


@pytest.mark.parametrize(
    "output",
    [
        "[This command modified 2 files you've previously read: a.py, src/steps.py. Call Read.]",
        "\n> shop@1.0.0 check\n> biome check --write . && tsc\n",
        "2 files reformatted",
    ],
)
def test_a_command_that_says_it_changed_files_marks_them(files, output):
    assert files.call("Bash", output, command="npm run check").fresh() == ""
