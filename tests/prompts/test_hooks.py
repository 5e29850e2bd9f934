import json
import shlex
import sys
import threading

import pytest

from fanfold.errors import InputError
from fanfold.events import Compacted, Folding
from fanfold.prompts import Blocked, Composer, Hooks, Prompt, Section, Target, ToolCall
from fanfold.settings import load_settings

CALL = ToolCall("call_1", "shell", {"command": "rm -r build; $(echo x)"})


def python(code):
    return [sys.executable, "-S", "-c", code]


def composer_with(hooks, target=None):
    told = []
    prompt = Prompt().add("who", "You are a helper.")
    composer = Composer(prompt, target or Target(), hooks=hooks, report=told.append)
    return composer, told


def test_prompt_hooks_change_add_and_block():
    hooks = Hooks().add("user_prompt", lambda given: {"text": given["text"].upper()})
    hooks.add("user_prompt", lambda given: f"saw {given['text']}")
    hooks.add("user_prompt", lambda given: {"block": "KEY" in given["text"] and "it has a key"})
    composer, _ = composer_with(hooks)
    assert "\n\nHI\n\n<system-reminder>\nsaw HI\n" in composer.user("hi")["content"]
    with pytest.raises(Blocked, match="it has a key"):
        composer.user("my key")


def test_system_prompt_hooks_run_once():
    asked = []

    def rewrite(given):
        asked.append(given)
        return {"sections": [*given["sections"], Section("law", "Never guess.", rules=True)]}

    composer, _ = composer_with(
        Hooks().add("system_prompt", rewrite).add("system_prompt", "echo Rain.")
    )
    composer.request([])
    (system,) = composer.request([])["messages"]
    assert system["content"] == "Never guess.\n\n# who\nYou are a helper.\n\n# More context\nRain."
    assert len(asked) == 1


def test_a_prefill_may_look_like_the_start_of_json():
    composer, told = composer_with(Hooks().add("prefill", "echo '{\"a\":'"), Target(prefill=True))
    composer.user("Hi")
    assert (composer.opening, told) == ('{"a":', [])


def test_a_command_from_the_settings_gets_json(tmp_path):
    seen = shlex.quote(str(tmp_path / "seen"))
    command = f"cat >> {seen}; echo >> {seen}"
    points = ("before_tool", "before_fold", "after_fold")
    composer, told = composer_with(
        Hooks.from_settings(load_settings(hooks=dict.fromkeys(points, command)))
    )
    assert composer.refusal(CALL) is None
    composer.hear(Folding(900, conversation="c1"))
    composer.hear(Compacted(900, 300, conversation="c1"))
    assert list(map(json.loads, (tmp_path / "seen").read_text().splitlines())) == [
        {"hook": "before_tool", "tool": "shell", "arguments": CALL.arguments},
        {"hook": "before_fold", "tokens": 900, "conversation": "c1"},
        {"hook": "after_fold", "before": 900, "after": 300, "conversation": "c1"},
    ]
    assert not told


async def refuse_later(_):
    return "not today"


@pytest.mark.parametrize(
    "hook",
    [
        lambda _: "not today",
        refuse_later,
        "echo not today >&2; exit 2",
        python('print(\'{"block": "not today"}\')'),
    ],
)
def test_a_tool_hook_blocks_with_its_reason(hook):
    composer, told = composer_with(Hooks().add("before_tool", hook))
    assert (composer.refusal(CALL), told) == ("A hook blocked the tool: not today", [])


@pytest.mark.parametrize("hook", [lambda _: None, lambda _: True, "echo checked", "echo {}"])
def test_a_tool_hook_allows(hook):
    assert composer_with(Hooks().add("before_tool", hook))[0].refusal(CALL) is None


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: sys.exit(3), "exited with 3"),
        (lambda _: {"decision": "block"}, "unknown field `decision`"),
        ("echo oops >&2; exit 1", "exited with 1: oops"),
        ("echo '{\"block\": tr'", "DecodeError"),
        (["no-such-program"], "FileNotFoundError"),
        (python("print('x' * 2_000_000)"), "more than 1 MB"),
    ],
)
def test_a_failure_is_reported_and_blocks_only_a_tool(hook, cause):
    composer, told = composer_with(Hooks(60).add("before_tool", hook).add("user_prompt", hook))
    assert "blocked" in composer.refusal(CALL)
    assert composer.user("Hi")["content"].endswith("\n\nHi")
    assert [cause in str(notice) for notice in told] == [True, True]


def test_a_hook_that_hangs_is_given_up():
    never = threading.Event()
    for hook in (lambda _: never.wait(), "sleep 600 & sleep 600"):
        composer, told = composer_with(Hooks(timeout=0.05).add("before_tool", hook))
        assert "blocked" in composer.refusal(CALL)
        assert "no answer within 0.05 s" in str(told[0])
    never.set()


def test_an_unknown_point_is_refused():
    with pytest.raises(InputError, match="no hook 'after_tool'"):
        Hooks().add("after_tool", print)
