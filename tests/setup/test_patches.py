"""Settings files as people write them are changed in one place, and come back as they were."""

import json
import tomllib
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.errors import InputError
from fanfold.proxy.clients.launch import parse_json
from fanfold.setup.changes import AddItem, SetKey
from fanfold.setup.patches import make_patch, revert

URL = "http://127.0.0.1:1/on-x"
SERVER = {"command": "/a b/fanfold", "args": ["mcp"]}
READERS = {
    "json": lambda text: parse_json(text, "it"),
    "toml": tomllib.loads,
    "yaml": lambda text: yaml.safe_load(text) or {},
}
# Each has a `theme` of dark, for the user to change later.
FILES = {
    "json": [
        '{"theme":"dark"}',
        '{\n\t"theme": "dark" // mine\n}',
        '// top {\n{ /* a, } */\n  "theme": "dark",\n  "env": {"url": "http:\\/\\/old",},\n}\n',
        '{\n  "theme": "dark",\n  "env": {\n    // none yet\n  },\n  "allow": [ ]\n}\n',
        '{"env": null, "servers": {"é": {"x": [1, {"y": "]"}]}}, "allow": ["a"], "theme": "dark"}',
        '{\n    "allow": [\n        "a" // why\n    ]\n    , "theme": "dark"\n}\n\n\n',
    ],
    "toml": [
        'theme = "dark"',
        "# mine\ntheme   = 'dark'  # why\n\n[env]  # here\n  url = 'old'   # was\n",
        'theme = "dark"\nenv.other = 1\nservers = { a = { command = "x" } }\n',
        'theme = "dark"\n[servers.a]\ncommand = """\nx"""\n\n[other]\nb = 1\n\n[servers.b]\nc = 2',
        'servers.a.command = "x"\ntheme = "dark"\n',
        'theme = "dark"\nservers.a.command = "x"\n[[list]]\na = 1\n[other]\n[[list]]\na = 2\n',
    ],
    "yaml": [
        "theme: dark",
        "---\n# mine\ntheme:   'dark'  # why\nenv:\n    url: old # was\n# the end\n",
        "env:\nallow: [a]\nservers: {}\ntheme: dark\n...\n",
        "theme: dark\nservers:\n  é:\n    args:\n    - a\n    text: |\n      b\n\nenv: {a: 1}\n",
        "base: &b {x: 1}\ntheme: dark\nallow:\n- a\nservers:\n  a: *b\n",
        '{"theme": "dark"}\n',
    ],
}
SAVED_AS = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "mixed": lambda text: text.replace("\n", "\r\n", 1),
}
CASES = [(kind, text) for kind, texts in FILES.items() for text in texts]


def patched(kind, text):
    path = Path(f"settings.{kind}")
    changes = [SetKey(path, ("env", "url"), URL), SetKey(path, ("servers", "fanfold"), SERVER)]
    changes += [SetKey(path, ("top",), URL), *[AddItem(path, ("allow",), "x")] * (kind != "toml")]
    return path, make_patch(path, text, changes)


def read(kind, text):
    return READERS[kind](text.removeprefix("\ufeff"))


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(("kind", "text"), CASES)
def test_a_file_comes_back_with_only_the_users_later_edit(kind, text, saved):
    text = SAVED_AS[saved](text)
    path, patch = patched(kind, text)
    old, new = read(kind, text), read(kind, patch.after)
    assert new["env"] == {**(old.get("env") or {}), "url": URL} and new["top"] == URL
    assert new["servers"] == {**old.get("servers", {}), "fanfold": SERVER}
    assert all(patch.after.count(word) == text.count(word) for word in ("mine", "why", "\ufeff"))
    if saved == "windows" and "\n" in text:
        assert patch.after.count("\n") == patch.after.count("\r\n")
    assert revert(path, patch.after, patch) == text

    back = revert(path, patch.after.replace("dark", "light"), patch)
    assert read(kind, back) == old | {"theme": "light"}
    assert all(back.count(word) == text.count(word) for word in ("mine", "why", "none yet"))
    assert revert(path, back, patch) == back


@pytest.mark.parametrize(("kind", "text"), [case for case in CASES if case[1].endswith("\n")])
def test_a_comment_added_later_is_the_only_difference(kind, text):
    path, patch = patched(kind, text)
    comment = "// later\n" if kind == "json" else "# later\n"
    assert revert(path, comment + patch.after, patch) == comment + text


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("text", [None, "", "\n"])
def test_a_missing_or_empty_file_comes_back_so(kind, text):
    path, patch = patched(kind, text)
    assert read(kind, patch.after)["servers"] == {"fanfold": SERVER}
    assert revert(path, patch.after, patch) == text


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_what_moved_in_or_was_changed_since_stays(kind):
    path, patch = patched(kind, None)
    data = read(kind, patch.after)
    data["env"]["mine"], data["top"] = 1, "the user's"
    data["servers"]["fanfold"]["timeout"] = 300  # as clients fill in defaults
    rewritten = json.dumps(data) if kind == "json" else yaml.safe_dump(data)
    assert read(kind, revert(path, rewritten, patch)) == {"env": {"mine": 1}, "top": "the user's"}


def test_what_the_user_had_already_is_not_taken_away():
    path = Path("settings.json")
    changes = [AddItem(path, ("allow",), "x"), SetKey(path, ("line",), "ours", replace=False)]
    assert make_patch(path, '{"allow": ["x"], "line": "theirs"}', changes) is None


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("json", '/* a\nb */ {\n"a": 1 "b": 2}', "line 3"),
        ("json", "[]", "not a table"),
        ("json", '{"env": "x"}', "env in settings.json is not a table"),
        ("json", '{"allow": "x"}', "allow in settings.json is not a list"),
        ("json", "[" * 100_000, "nested too deeply"),
        ("toml", "a = 1\na = 2", "can't read"),
        ("toml", "[t]\na = 1\na = 2", "can't read"),
        ("yaml", "a: b: c", "line 1"),
        ("yaml", "other: &e {a: 1}\nenv: *e\n", "alias"),
        ("yaml", "env: &e {a: 1}\nother: *e\n", "alias"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cant_be_edited_is_refused_by_its_cause(kind, text, cause):
    with pytest.raises(InputError, match=cause):
        patched(kind, text)


KEYS = st.sampled_from(["env", "servers", "url", "a", '"//'])
VALUES = st.recursive(
    st.none() | st.integers() | st.text('/*",}]\\\né', max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES)), st.sampled_from([None, 0, 2, "\t"]))
def test_any_json_comes_back_after_its_client_rewrote_it(data, indent):
    path, patch = patched("json", json.dumps(data, indent=indent))
    rewritten = json.dumps({"new": 1} | json.loads(patch.after), indent=3, sort_keys=True)
    assert json.loads(revert(path, rewritten, patch)) == data | {"new": 1}
