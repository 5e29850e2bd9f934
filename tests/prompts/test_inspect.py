import json
import re

import pytest

from fanfold.models.tokens import count_text
from fanfold.prompts import Prompt, Target
from support import DIALECTS, Conversation, prose

KEY = "sk-proj-" + "A1b2" * 10
HI = {"role": "user", "content": "Please fix the build on the release branch."}


@pytest.fixture
def inspect(cli, tmp_path):
    """Inspects bodies as one request log, and gives the findings."""

    def run(*bodies):
        (log := tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(b)}\n" for b in bodies))
        result = cli("inspect", log, "--json")
        assert (result.status, result.err) == (0, "")
        assert cli("inspect", log, "--full").status == 0
        return json.loads(result.out)

    return run


def chat(system, *messages, **fields):
    messages = [{"role": "system", "content": system}, *(messages or [HI])]
    return {"model": "gpt-5.6", "messages": messages, **fields}


def tool(name, words=5):
    return {"type": "function", "function": {"name": name, "description": prose(words)}}


def test_a_flat_prompts_duplicate_and_buried_rule_are_found(flat, inspect):
    assert len(flat.text) == 19_000
    found = inspect(chat(flat.text))
    (duplicate,) = found["duplicates"]
    assert duplicate["tokens"] == count_text(flat.twice)
    assert duplicate["places"] == ["Global Hints (message 1)", "Project Hints (message 1)"]
    assert duplicate["cost_uncached"] == pytest.approx(duplicate["tokens"] * 5 / 1000)
    rule = found["rules"][0]
    assert (rule["text"], rule["buried"], rule["project"]) == (flat.rule, True, True)
    assert rule["offset"] == pytest.approx(count_text(flat.text.partition(flat.rule)[0]), abs=3)
    assert found["unused_roles"] == ["developer", "assistant", "tool"]
    assert sum(s["tokens"] for s in found["sections"]) == pytest.approx(
        count_text(flat.text), abs=5
    )
    for advice in ("is buried", "Send it once", "developer role", "would put that rule"):
        assert advice in " ".join(found["advice"])


@pytest.mark.parametrize("layout", ["layered", "single"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("## Working here", f"{prose(900, seed=9)}\n\n## Working here"),
        lambda text: re.sub(r"### \w+ Hints", "Contents of /repo/AGENTS.md:", text),
        lambda text: re.sub(r"(?m)^#+ .*\n", "", text).replace("You MUST", "\nYou MUST"),
    ],
    ids=["as it is", "crlf", "long file", "file labels", "no headings"],
)
def test_assembly_lifts_the_rule_and_saves_the_duplicate(flat, inspect, layout, change):
    text = change(flat.text)
    twice = sum(found["tokens"] for found in inspect(chat(text))["duplicates"])
    body = Prompt.from_text(text, layout=layout).request([HI], Target.of("gpt-5.6"))
    sent = [message["content"] for message in body["messages"][:-1]]
    before, rule, _ = "\n".join(sent).partition(flat.rule)
    assert count_text(before + rule) < 300
    assert count_text(text) - sum(map(count_text, sent)) >= twice > 250
    assert set(text.split()) <= set(" ".join(sent).split())
    after = inspect(body)
    assert not after["duplicates"]
    assert not any(rule["buried"] for rule in after["rules"])


def test_a_copy_that_was_wrapped_differently_is_found(inspect):
    found = inspect(chat(f"# A\n{prose(80)}\n# B\n{' '.join(prose(80).split())}"))
    assert found["duplicates"][0]["places"] == ["A (message 1)", "B (message 1)"]


@pytest.mark.parametrize("dialect", [*DIALECTS, "gemini"])
def test_roles_and_tools_in_every_dialect(inspect, dialect, provider):
    body = Conversation(dialect, provider.url).user("Hi there").work(3, 100).body()
    found = inspect(body)
    assert found["dialect"] == dialect
    carried = {kind for use in found["roles"] for kind in use["carries"]}
    assert {"the user's words", "tool calls", "tool results"} <= carried
    assert sum(tool["calls"] for tool in found["tools"]) == 3


def test_tools_are_listed_by_size(inspect):
    found = inspect(chat("Be brief.", tools=[tool("small"), tool("large", 3000)]))
    assert [use["name"] for use in found["tools"]] == ["large", "small"]
    assert "large is the largest" in found["advice"][0]


def test_a_growing_history_with_moving_markers_breaks_nothing(inspect):
    marked = {"type": "text", "text": HI["content"], "cache_control": {"type": "ephemeral"}}
    first = {"model": "m", "system": "Hi.", "messages": [{"role": "user", "content": [marked]}]}
    second = first | {"messages": [HI, {"role": "assistant", "content": "Ok."}, HI]}
    found = inspect(first, second)
    assert (found["requests"], found["cache_breaks"]) == (2, [])


REPLY = {"role": "assistant", "content": "I have looked at the build and it is fine."}
FOLD = {"role": "user", "content": "[fanfold] A record of m1 of this conversation."}


@pytest.mark.parametrize(
    ("earlier", "later", "place", "cause"),
    [
        (chat("At 10:01."), chat("At 10:02."), "message 1", "a clock time changed"),
        (chat("a"), chat("a", model="gpt-5.5"), "model", "the model changed"),
        (
            chat("a", tools=[tool("x"), tool("y")]),
            chat("a", tools=[tool("y"), tool("x")]),
            "tools",
            "the tools were reordered",
        ),
        (
            chat("a", HI, REPLY, HI),
            chat("a", HI, REPLY | {"content": "[cleared]"}, HI),
            "message 3",
            "replies changed",
        ),
        (
            chat("a", HI | {"content": HI["content"] + " Turn 1."}),
            chat("a", HI | {"content": HI["content"] + " Turn 2."}, REPLY, HI),
            "message 2",
            "the user's words changed",
        ),
        (
            chat("a", HI, REPLY),
            chat("a", FOLD, REPLY, HI),
            "message 2",
            "the history was compacted",
        ),
    ],
)
def test_the_first_change_is_located(inspect, earlier, later, place, cause):
    (found,) = inspect(earlier, later)["cache_breaks"]
    assert (found["request"], found["place"], found["cause"]) == (2, place, cause)
    assert found["expected"] == ("compacted" in cause)


def test_gooses_logs_are_read_oldest_first_without_its_side_calls(cli, tmp_path):
    bodies = [
        chat("At 10:02.", HI, REPLY, HI, tools=[tool("x")]),
        chat("Name this session.", HI),
        chat("At 10:01.", HI, tools=[tool("x")]),
    ]
    files = [tmp_path / f"llm_request.{age}.jsonl" for age in range(3)]
    for file, body in zip(files, bodies, strict=True):
        file.write_text(json.dumps({"model_config": {}, "input": body}) + '\n{"usage": {}}\n')
    shown = cli("inspect", *files).out
    assert "Cache: 1 break in 2 requests" in shown
    assert re.search(r"was +At 10:01.\n +now +At 10:02.", shown)


def test_credentials_are_masked_and_escapes_shown_as_text(cli, tmp_path):
    def body(n):
        twice = f"# Keys \x1b[2J\nAlways use {KEY} here.\n{prose(60)}\n"
        return chat(f"{twice}{twice}The other is {KEY}{n}.", tools=[tool("\x1b[31m")])

    (log := tmp_path / "log.jsonl").write_text(f"{json.dumps(body(1))}\n{json.dumps(body(2))}\n")
    shown = cli("inspect", log).out + cli("inspect", log, "--json").out
    assert "Always use [credential] here." in shown
    assert "A1b2" not in shown
    assert "\x1b" not in shown


def test_a_stored_conversation_shows_its_view_and_its_folds(cli, serve, provider):
    proxy = serve(budget=3000, summary_enabled=False)
    conversation = Conversation("chat", proxy.url).user("Fix it.")
    conversation.loop(provider, 30)
    proxy.stop()
    found = json.loads(cli("inspect", "last", "--json").out)
    assert found["tokens"] < 4000
    assert "summary" in next(use for use in found["roles"] if use["role"] == "user")["carries"]
    assert found["cache_breaks"][0]["cause"] == "the history was compacted"


def test_a_real_transcript(cli, shared):
    path = shared / "corpus" / "native" / "claude-code-compacted.jsonl.gz"
    found = json.loads(cli("inspect", path, "--json").out)
    assert {section["role"] for section in found["sections"]} == {"user"}  # a skill
    assert "system" not in found["unused_roles"]
    assert "leaves out the system prompt" in found["notes"][0]
    assert "the history was compacted" in [each["cause"] for each in found["cache_breaks"]]


@pytest.mark.parametrize("what", ["missing.json", "abc123", __file__])
def test_bad_input_is_one_line(cli, what):
    result = cli("inspect", what)
    assert (result.status, result.err.count("\n"), what in result.err) == (2, 1, True)
