"""The folds that Claude Code's plug-in asks for, with a stand-in for its transcript."""

import io
import json

import pytest

from fanfold import Context
from support.text import prose


def row(role, text="", **more):
    return {"role": role, "text": text, "toolUses": [], **more}


def steps(first, last):
    for number in range(first, last):
        call = {"tool_use_id": f"t{number}", "tool": "Bash", "input": {"command": f"cat {number}"}}
        result = {"tool_use_id": f"t{number}", "text": prose(1500, number), "isError": False}
        yield row("assistant")  # its thinking
        yield row("assistant", f"Step {number}.")
        yield row("assistant", toolUses=[call])
        yield row("user", toolResults=[result])


@pytest.fixture
def compact(cli, monkeypatch):
    def run(rows, **more):
        order = {"action": "compact", "session": "s", "model": "claude-opus-5-5", "rows": rows}
        given = json.dumps(order | more).encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given)))
        done = cli("here", "-")
        assert done.status == 0, done.err
        kept = json.loads(done.out).get("messages")
        return kept and [rows[each] if isinstance(each, int) else each for each in kept]

    return run


def archived():
    with Context.stored() as context:
        return [item.plain() for item in context.preview("last").items]


@pytest.mark.parametrize("rewound", [0, 3])
def test_each_fold_is_built_from_the_originals(compact, rewound):
    picture = row("user", picture=True)
    rows = [row("user", "Never push. Cut emoji: \ud83d"), *steps(0, 30)]
    rows += [
        row("assistant", "Seen."),
        row("user", "Try this."),
        row("assistant", "Tried."),
        picture,
    ]
    first = compact(rows)
    assert first[0]["text"].startswith("[fanfold") and "Never push." in first[0]["text"]
    assert len(json.dumps(first)) < len(json.dumps(rows)) / 2 and picture in first
    assert row("assistant") not in first

    second = compact([*first[: len(first) - rewound], row("user", "Now that."), *steps(30, 60)])
    assert json.dumps(second).count("[fanfold] A record") == 1
    assert "Never push." in second[0]["text"] and "Now that." in second[0]["text"]
    history = archived()
    assert len(history) == 126 - rewound and "[fanfold" not in "".join(history)
    assert ("Try this." in second[0]["text"]) == (not rewound)


def test_a_sub_agents_fold_is_its_own(compact):
    compact([row("user", "The main task."), *steps(0, 12)])
    kept = compact([row("user", "An errand."), *steps(20, 32)], agent="a1")
    assert "An errand." in kept[0]["text"] and "main task" not in json.dumps(kept)


def test_claude_code_is_left_to_compact_where_fanfold_would_not(compact, monkeypatch):
    assert not compact([row("user", "Hello there."), row("assistant", "Hello.")])
    monkeypatch.setenv("FANFOLD_ENABLED", "false")
    assert not compact([row("user", "A task."), *steps(0, 30)])
