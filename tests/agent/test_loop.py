import asyncio
import re

import httpx2
import pytest

from fanfold.agent import calling, silence
from fanfold.agent.events import Calling, Measured, Silent, Text, ToolEnded
from fanfold.agent.failures import ProviderError
from fanfold.agent.questions import Unattended
from fanfold.agent.tools import Tool
from fanfold.archive.drafts import Draft, save_draft
from fanfold.costs.accounts import SpendingRefused
from fanfold.events import Compacted, Interrupted, Notice, Summarizing
from fanfold.prompts import Hooks
from support import DIALECTS, Call, Gate, Raw, Reply, Usage, error, prose

ALLOWED = {"allowed_tools": "lo*"}
LOOK = Reply(calls=[Call("look", {"at": 1})])


class Agreeable(Unattended):
    def __init__(self, *answers):
        self.answers = list(answers)

    async def approve(self, _):
        return self.answers.pop(0)

    go_on = approve

    async def strategy(self):
        return self.answers.pop(0)


def stored(agent):
    request = agent.context.history(agent.conversation)
    items = (request.read(index)[0] for index in range(len(request.entries)))
    return "\n".join(item.plain() for item in items)


def test_a_turn_with_thinking_and_parallel_tools(bench, provider, dialect):
    calls = [Call("look", {"at": 1}), Call("look", {"at": 2})]
    provider.script(
        Reply("Looking.", calls, thinking="hm"), Reply("Both fine.", thinking="so"), "Bye."
    )
    agent = bench.agent(dialect, ALLOWED)
    assert bench.run(agent.send("Check both.")).text == "Both fine."
    assert "".join(event.text for event in bench.heard(Text)) == "Looking.Both fine."
    assert bench.ran == [{"at": 1}, {"at": 2}]
    assert stored(agent).endswith("Both fine.")
    bench.run(agent.send("Thanks."))
    first, second, third = provider.requests
    assert third.extends(second)
    assert second.extends(first)
    assert b'"hm"' in third.raw
    assert len(agent.context.conversations()) == 1
    assert bench.heard(Measured)[-1].cost.startswith("$")


def test_chats_that_open_alike_are_apart(bench):
    agents = [bench.agent(), bench.agent()]
    for agent in agents:
        bench.run(agent.send("Hi"))
    assert [found.parent_id for found in agents[0].context.conversations()] == [None, None]


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ({}, "rejected"),
        ({"questions": Agreeable(False)}, "rejected"),
        ({"questions": Agreeable(True)}, "saw"),
        ({"settings": ALLOWED, "hooks": Hooks().add("before_tool", lambda _: 1 / 0)}, "blocked"),
    ],
)
def test_a_tool_runs_only_if_allowed(bench, provider, options, result):
    provider.script(LOOK, "Done.")
    bench.run(bench.agent(**options).send("Look."))
    assert result in bench.heard(ToolEnded)[0].result.text
    assert bool(bench.ran) == (result == "saw")


def test_the_model_is_told_of_its_bad_calls(bench, provider):
    broken = Tool("broken", "", {}, lambda _: 1 / 0, harmless=True)
    provider.script(Reply(calls=[Call("nope"), Call("look", '{"at": '), Call("broken")]), "Oh.")
    bench.run(bench.agent(settings=ALLOWED, tools=[bench.tool, broken]).send("Go."))
    for told in ("There is no tool nope", "not a JSON object", "ZeroDivisionError"):
        assert told in provider.last.text


def test_max_turns_asks_and_a_yes_grants_as_many_again(bench, provider):
    provider.script(*[LOOK] * 6, "Done.")
    agent = bench.agent(settings={**ALLOWED, "max_turns": 3}, questions=Agreeable(True, False))
    assert bench.run(agent.send("Go.")).reason == "max_turns"
    assert len(provider.requests) == 6
    later = bench.agent()
    bench.run(later.resume("last"))
    assert bench.run(later.carry_on()).text == bench.run(later.carry_on()).text == "Done."
    assert (len(provider.requests), later.conversation) == (7, agent.conversation)


@pytest.mark.parametrize("dialect", [*DIALECTS, "gemini"])
def test_a_call_without_a_result_is_reported_and_not_repeated(bench, provider, dialect):
    async def hang(arguments):
        await bench.look(arguments)
        await asyncio.sleep(0 if arguments["at"] == 1 else 600)
        return "first done"

    provider.script(Reply(calls=[Call("look", {"at": at}) for at in (1, 2, 3)]), "I see.")
    agent = bench.agent(dialect, tools=[Tool("look", "", {"type": "object"}, hang, harmless=True)])
    bench.cancel(agent.send("Go."), lambda: len(bench.ran) == 2)
    later = bench.agent(dialect, ALLOWED)
    bench.run(later.resume(agent.conversation))
    bench.run(later.carry_on())
    sent = provider.last.text
    assert sent.index("first done") < sent.index("unknown whether it ran") < sent.index("not run")
    assert (len(bench.ran), later.conversation) == (2, agent.conversation)


def test_calls_that_were_stopped_at_the_question_are_known_not_to_have_run(
    bench, provider, dialect
):
    class Pondering(Unattended):
        asked = 0

        async def approve(self, call):
            self.asked += 1
            return await asyncio.sleep(0 if self.asked == 1 else 600, True)

    provider.script(Reply(calls=[Call("look", {"at": at}) for at in (1, 2, 3)]), "I see.")
    agent = bench.agent(dialect, questions=(user := Pondering()))
    bench.cancel(agent.send("Go."), lambda: user.asked == 2)
    later = bench.agent(dialect)
    bench.run(later.resume(agent.conversation))
    bench.run(later.send("Never mind."))
    sent = provider.last.text
    assert (sent.count("saw "), sent.count("not run"), "unknown" in sent) == (1, 2, False)


def test_a_cancelled_reply_is_kept_as_far_as_it_got(bench, provider, dialect):
    provider.script(Reply("First half. Second half", pause=Gate()), "Fine.")
    agent = bench.agent(dialect)
    bench.cancel(agent.send("Go."), lambda: bench.heard(Text))
    assert stored(agent).endswith(
        "First half.\n\n[Unfinished: the reply was stopped before its end.]"
    )
    assert bench.run(agent.send("Again.")).text == "Fine."


def test_a_provider_that_never_answers_is_not_called_unreachable(bench, provider, monkeypatch):
    monkeypatch.setattr(calling, "_TIMEOUT", httpx2.Timeout(0.3, connect=10))
    monkeypatch.setattr(silence, "SILENT_AFTER", 0.01)
    provider.script(Reply("Never.", gate=Gate()))
    with pytest.raises(ProviderError, match="took the request, but then sent nothing"):
        bench.run(bench.agent().send("Go."))
    assert (bench.heard(Silent), len(provider.requests)) == ([Silent(), Silent(ended=True)], 1)


def test_deleting_a_conversation_erases_its_draft(bench, home):
    bench.run((agent := bench.agent()).send("Go."))
    agent.context.write(lambda db: save_draft(db, agent.conversation, Draft(2, "quince5530")))
    agent.context.delete(agent.conversation)
    agent.context.write(lambda db: save_draft(db, agent.conversation, Draft(2, "quince5530")))
    assert not any(b"quince5530" in file.read_bytes() for file in home.glob("archive.db*"))


def test_cancelling_during_a_summary_loses_nothing(bench, provider):
    provider.default = prose(500)
    provider.script_summary(Reply("Never ends.", gate=Gate()))
    settings = {
        "summary_enabled": True,
        "summary_wait": True,
        "trigger_messages": 7,
        "keep_recent": 1,
    }
    agent = bench.agent(settings=settings)
    for number in range(3):
        bench.run(agent.send(f"Question {number}."))
    bench.cancel(agent.send("The last question."), lambda: bench.heard(Summarizing))
    assert bench.heard(Interrupted)
    assert stored(agent).endswith("The last question.")
    assert len(provider.requests) == 3


@pytest.mark.parametrize(("choice", "kept"), [("summarize", True), ("clear", False)])
def test_the_strategy_is_asked_for_at_the_limit(bench, provider, choice, kept):
    provider.default, provider.window = prose(1500), 4000
    questions = Agreeable(choice)
    agent = bench.agent(settings={"strategy": "prompt", "threshold": 0}, questions=questions)
    for text in ("The code is PLUM.", "More.", "More.", "And more."):
        bench.run(agent.send(text))
    assert (questions.answers, "PLUM" in provider.last.text) == ([], kept)


def test_recall_finds_what_was_folded(bench, provider):
    provider.script(f"{prose(400)}\nThe vault is zebra_71.\n{prose(400, 1)}", *[prose(900, 2)] * 4)
    agent = bench.agent(settings={"budget": 2500})
    for _ in range(5):
        bench.run(agent.send("More."))
    assert bench.heard(Compacted)
    provider.script(Reply(calls=[Call("recall", {"query": "zebra_71"})]), "Found.")
    bench.run(agent.send("Which vault?"))
    assert "The vault is zebra_71." in bench.heard(ToolEnded)[0].result.text


def test_a_model_that_refuses_tools_goes_on_without(bench, provider):
    provider.script(error("chat", 400, "smol does not support tools"), "Hi.", "Again.")
    agent = bench.agent()
    for _ in range(2):
        bench.run(agent.send("Hi"))
    assert ["tools" in request.json for request in provider.requests] == [True, False, False]
    assert len(bench.heard(Notice)) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (error("chat", 401, "Wrong key sk-proj-A1b2A1b2A1b2A1b2A1b2"), r"401: Wrong key \[cred"),
        (Raw(200, b"<html>"), "not in the chat dialect"),
        (Raw(200, (b'data: {"error": {"message": "busy"}}\n\n',)), "failed: busy"),
        (Raw(200, (b'data: {"choices": []}\n\n',)), "broke off"),
    ],
)
def test_a_failure_is_named_and_the_turn_can_be_finished(bench, provider, answer, message):
    provider.script(
        answer, error("chat", 529, "overloaded", headers={"retry-after": "0.01"}), "Hi."
    )
    agent = bench.agent()
    with pytest.raises(ProviderError, match=message):
        bench.run(agent.send("Hi"))
    assert bench.run(agent.carry_on()).text == "Hi."


def test_the_lead_opens_and_returns_after_failures_and_the_planner_plans(bench, provider):
    models = {
        "lead_model": "big",
        "worker_model": "small",
        "planner_model": "wise",
        "lead_turns": 1,
    }
    bad = Reply(calls=[Call("nope")])
    provider.script(LOOK, LOOK, bad, bad, LOOK, LOOK, "Done.", "A plan.")
    agent = bench.agent(settings=ALLOWED | models)
    bench.run(agent.send("Go."))
    bench.run(agent.send("Next?", plan=True))
    used = ["big", "small", "small", "small", "big", "big", "small", "wise"]
    assert [r.json["model"] for r in provider.requests] == used
    assert [event.model for event in bench.heard(Calling)] == used
    assert set(agent.context.usage(agent.conversation).by_model) == set(used)


def test_a_switch_to_a_smaller_window_folds_first(bench, provider):
    provider.default = prose(1500)
    agent = bench.agent(settings={"models": {"tiny": {"context_limit": 3000}}})
    for _ in range(4):
        bench.run(agent.send("More."))
    bench.run(agent.use_model("tiny"))
    bench.run(agent.send("More."))
    assert provider.requests[-2].tokens > 3000 > provider.last.tokens
    assert bench.heard(Measured)[-1].window == 3000


def test_a_conversation_can_move_to_another_dialect(bench, provider, dialect):
    provider.script(Reply("Hm.", LOOK.calls, thinking="hm"), "Seen.")
    bench.run(bench.agent("messages", ALLOWED).send("Look."))
    later = bench.agent(dialect)
    bench.run(later.resume("last"))
    bench.run(later.send("And?"))
    assert provider.last.dialect == dialect
    assert "saw {'at': 1}" in provider.last.text


@pytest.mark.parametrize("dialects", [("chat", "gemini"), ("gemini", "messages")])
def test_calls_without_ids_or_signatures_can_move_too(bench, provider, dialects):
    provider.script(Reply(calls=[Call("look", {"at": at}) for at in (1, 2)]), LOOK, "Seen.")
    bench.run(bench.agent(dialects[0], ALLOWED).send("Look."))
    later = bench.agent(dialects[1])
    bench.run(later.resume("last"))
    bench.run(later.send("And?"))
    assert provider.last.dialect == dialects[1] and "saw {'at': 2}" in provider.last.text
    assert not re.search(rb'id": ?"[^"]*[#@]', provider.last.raw)


def test_a_prefill_is_shown_and_saved_once(bench, provider):
    provider.script(" hello", " again")
    agent = bench.agent(
        "messages", {"model": "claude-haiku-4-5", "prefill": "Aye:", "canary": "Aye"}
    )
    assert [bench.run(agent.send("Hi")).text for _ in range(2)] == ["Aye: hello", "Aye: again"]
    assert "".join(event.text for event in bench.heard(Text)) == "Aye: helloAye: again"
    assert (len(agent.context.conversations()), bench.heard(Notice)) == (1, [])


def test_a_spending_limit_stops_a_runaway_turn(bench, provider):
    provider.default = Reply(calls=LOOK.calls, usage=Usage(100_000))
    with pytest.raises(SpendingRefused, match="limit"):
        bench.run(bench.agent(settings={**ALLOWED, "spend_limit": 3, "max_turns": 20}).send("Go."))
    assert 0 < len(provider.requests) <= 6


def test_a_long_chat_never_overflows_and_keeps_an_early_rule(bench, provider):
    provider.window, provider.default = 8_000, prose(600)
    agent = bench.agent(settings={"context_limit": 8_000})
    for turn in range(1, 61):
        bench.run(agent.send("Never touch ledger_v2." if turn == 2 else f"Step {turn}."))
    assert len(bench.heard(Compacted)) > 5
    assert not provider.overflows
    assert all("Never touch ledger_v2." in request.text for request in provider.requests[1:])
