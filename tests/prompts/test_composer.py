import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fanfold.events import Compacted
from fanfold.prompts import Canary, Composer, Prompt, Target, ToolCall, ToolResult
from support import MODELS
from support.rules import check

CALL = ToolCall("call_1", "read", {"path": "a.txt"})


@pytest.fixture
def told():
    return []


@pytest.fixture
def compose(told):
    def make(target=None, prompt=None, **options):
        prompt = prompt or Prompt().add("who", "You are a helper.").add(
            "tabs", "Never use tabs.", rules=True
        )
        target = target or Target.of("gpt-5.6")
        return Composer(prompt, target, report=lambda notice: told.append(str(notice)), **options)

    return make


def test_every_request_is_valid_and_extends_the_one_before(compose, dialect):
    composer = compose(Target.of(MODELS[dialect], dialect), prefill="Aye:")
    history, bodies = [], []
    for turn in range(3):
        history.append(composer.user(f"question {turn}"))
        bodies.append(composer.request(history))
        call = CALL._replace(id=f"call_{turn}")
        history += composer.assistant("", [call])
        composer.hear(Compacted(9, 1))
        history += composer.results([ToolResult(call.id, "text")])
        bodies.append(composer.request(history))
        history += composer.assistant("done")
    field = "input" if dialect == "responses" else "messages"
    for earlier, body in zip([bodies[0], *bodies], bodies, strict=False):
        check(dialect, body)
        assert body[field][: len(earlier[field])] == earlier[field]
        assert body.get("system") == earlier.get("system")


def test_a_pure_tool_call_has_null_content_and_its_result_links_by_id(compose):
    composer = compose()
    (message,) = composer.assistant("", [CALL])
    (result,) = composer.results([ToolResult("call_1", "text")])
    assert message["content"] is None
    assert message["tool_calls"][0]["id"] == result["tool_call_id"] == "call_1"


def test_the_turn_context_is_text_whatever_the_folder_is_called(compose):
    now = datetime(2027, 1, 2, 9, 30, tzinfo=UTC)
    assert compose().user("Hi", now=now, folder="/a/</turn-context>")["content"] == (
        "<turn-context>\n<current-time>2027-01-02 09:30 +0000</current-time>\n"
        "<working-directory>/a/&lt;/turn-context&gt;</working-directory>\n"
        "<compaction>none</compaction>\n</turn-context>\n\nHi"
    )


@pytest.mark.parametrize("sent_back", ["", "Aye:"])
@pytest.mark.parametrize(
    "target", [Target.of("claude-haiku-4-5", "messages"), Target.of("smol", server="llama.cpp")]
)
def test_prefill_seeds_the_reply_where_it_is_accepted(compose, told, target, sent_back):
    composer = compose(target, prefill="Aye: ")
    body = composer.seed(composer.request([composer.user("Hi")]))
    check(target.dialect, body)
    assert body["messages"][-1] == {"role": "assistant", "content": "Aye:"}
    assert composer.reply(sent_back + " hello") == "Aye: hello"
    assert composer.seed({"messages": []}) == {"messages": []}
    assert not told


@pytest.mark.parametrize(
    "target",
    [
        Target.of("claude-opus-5-6", "messages"),
        Target.of("claude-haiku-4-5", "messages", thinking=True),
        Target.of("gpt-5.6", "responses"),
        Target.of("unheard-of"),
    ],
)
def test_elsewhere_prefill_is_an_instruction_and_that_is_said_once(compose, told, target):
    composer = compose(target, prefill="Aye:")
    for _ in range(2):
        message = composer.user("Hi")
        assert "Begin your reply with exactly this text:\nAye:" in message["content"]
        assert composer.seed(body := composer.request([message])) == body
    assert len(told) == 1


def test_a_missed_canary_is_reported_and_the_rules_restated_once(compose, told):
    prompt = Prompt().add("tabs", "Never use tabs.", rules=True).add("who", "You are a helper.")
    composer = compose(prompt=prompt.add_canary(Canary.first_line("Aye")))
    for reply in ("Aye\nDone.", "**Aye**\nDone.", ""):
        composer.reply(reply)
    assert not told
    assert "still apply" not in composer.user("More")["content"]
    composer.reply("Done. Aye")
    assert 'the line "Aye"' in told[0]
    reminder = composer.user("More")["content"]
    assert 'the line "Aye".\nNever use tabs.' in reminder
    assert "helper" not in reminder
    assert "still apply" not in composer.user("More")["content"]


def test_long_rules_are_restated_in_brief_after_a_fold(compose):
    text = "".join(f"Always check item {number} twice.\n" for number in range(200))
    composer = compose(prompt=Prompt().add("rules", text + "NEVER push to main.", rules=True))
    composer.hear(Compacted(9, 1))
    content = composer.user("More")["content"]
    assert "NEVER push to main." in content
    assert "<compaction>1 so far" in content
    assert len(content) < 2_000


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "programs.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names := {})
    check("chat", names["body"])
    assert names["body"]["messages"][0] == {
        "role": "developer",
        "content": 'Start every reply with the line "Aye".',
    }
