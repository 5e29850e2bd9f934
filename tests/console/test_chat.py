import sys

import pytest
from playwright.sync_api import expect

from support import MODELS, Call, Conversation, Gate, Reply, error, prose, wait_for
from support.chat_page import NOTES, answered, say


def test_a_reply_streams_and_is_then_in_the_history_once(chat, provider, dialect, page):
    chat(dialect=dialect, model=MODELS[dialect])
    expect(page.locator("#composer")).to_be_visible()
    expect(page.locator("#gauge, [data-opens=compact]")).to_have_count(0)
    provider.script(Reply("Paper folds **well**, and often.", pause=(pause := Gate())), "Twice.")
    say(page, "Does paper fold?")
    expect(page.locator("#draft")).to_contain_text("P")
    expect(page.locator("#draft")).not_to_contain_text("often")
    expect(page.locator("#gauge, [data-opens=compact]")).to_have_count(2)
    pause.set()
    answered(page, "m2")
    expect(page.locator("#m2 strong")).to_have_text("well")

    say(page, "How often?")
    answered(page, "m4")
    expect(page.locator(".words:visible")).to_have_text(
        ["Does paper fold?", "Paper folds well, and often.", "How often?", "Twice."]
    )
    expect(page.get_by_label("Message", exact=True)).to_be_empty()
    assert provider.last.extends(provider.requests[0])


def test_stop_keeps_what_was_written(chat, provider, page):
    chat()
    provider.script(Reply("A long answer that never ends.", pause=Gate()))
    say(page, "Tell me.")
    expect(page.locator("#draft")).to_contain_text("A")
    say(page, "Too early.")
    expect(page.locator("#composer .error")).to_contain_text("still under way")
    page.get_by_role("button", name="Stop").click()
    answered(page, "m2")
    expect(page.locator("#m2")).not_to_contain_text("ends")
    wait_for(provider.last.abandoned.is_set)
    expect(page.get_by_label("Message", exact=True)).to_have_value("Too early.")


def test_a_tool_runs_only_when_allowed(chat, provider, tmp_path, page):
    notes = tmp_path / "notes.txt"
    server = {"command": sys.executable, "args": ["-c", NOTES, str(notes)]}
    chat(mcp_servers={"notes": server})

    def jot(text):
        def call(request):
            names = [tool["function"]["name"] for tool in request.json["tools"]]
            return Reply(calls=[Call(next(n for n in names if "jot" in n), {"text": text})])

        return call

    provider.script(jot("first\u202e"), jot("second"), "Noted.")
    say(page, "Take notes.")
    expect(page.locator(".question pre")).to_have_text("text: first\\u202e")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator(".question pre")).to_have_text("text: second")
    page.reload()
    assert not notes.exists()
    page.get_by_role("button", name="Allow").click()
    answered(page, "m6")
    assert notes.read_text() == "second"
    expect(page.locator("#m3")).to_contain_text("rejected")


def test_max_turns_asks_whether_to_go_on(chat, provider, page):
    chat(max_turns=2)
    provider.default = lambda _: Reply(calls=[Call("recall", {"query": "paper"})])
    say(page, "Look for paper.")
    expect(page.locator(".question")).to_contain_text("called 2 times")
    assert len(provider.requests) == 2
    page.get_by_role("button", name="Go on").click()
    expect(page.locator("#m9")).to_be_visible()
    page.get_by_role("button", name="That's enough").click()
    expect(page.get_by_role("button", name="Carry on")).to_be_visible()
    assert len(provider.requests) == 4


@pytest.mark.parametrize("strategy", ["prompt", "clear"])
def test_at_the_limit_it_summarises_whatever_the_strategy(chat, provider, page, strategy):
    chat(strategy=strategy, context_limit=4_096)
    provider.script(prose(3_500))
    say(page, "Always answer in French.")
    answered(page, "m2")
    say(page, "And then?")
    answered(page, "m4")
    assert "Always answer in French." in provider.last.fold
    expect(page.locator(".divider")).to_contain_text("Auto-compacted context")


def test_stopping_a_summary_interrupts_it_and_loses_nothing(chat, provider, page):
    chat(budget=2_000, summary_wait=True)
    provider.script(prose(2_500), "That was all.")
    provider.script_summary(Reply(provider.default_summary, gate=Gate()))
    say(page, "Tell me everything.")
    answered(page, "m2")
    say(page, "And then?")
    expect(page.locator("#status")).to_have_text("Context summarizing…")
    wait_for(lambda: provider.summaries)
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#status")).to_have_text("Context summarization interrupted")
    page.get_by_role("button", name="Carry on").click()
    answered(page, "m4")
    expect(page.locator("#status")).to_be_empty()


def test_a_tool_server_that_fails_is_named(chat, page):
    chat(mcp_servers={"notes": {"command": sys.executable, "args": ["-c", "exit(1)"]}})
    say(page, "Hello.")
    answered(page, "m2")
    expect(page.locator("#controls .warning")).to_contain_text("notes")


def test_a_chat_is_compacted_by_its_own_model(chat, provider, page):
    chat()
    provider.script(prose(3_500))
    say(page, "Tell me everything.")
    answered(page, "m2")
    say(page, "Thanks.")
    answered(page, "m4")
    page.get_by_role("button", name="Compact", exact=True).click()
    page.get_by_role("button", name="Compact now").click()
    expect(page.locator("#narrative")).to_contain_text(provider.default_summary)


def test_after_an_error_the_same_message_is_not_added_twice(chat, provider, page):
    chat()
    provider.script(error("chat", 400, "The model is resting."))
    say(page, "Hello.")
    expect(page.locator("#controls")).to_contain_text("The model is resting.")
    say(page, "Hello.")
    answered(page, "m2")
    assert len(provider.last.messages) == 1
    expect(page.locator("#controls")).to_be_empty()


def test_without_a_model_it_says_how_to_start_and_keeps_the_text(chat, page):
    server = chat(upstream=None, model=None, offline=True)
    expect(page.locator(".warning")).to_contain_text("ANTHROPIC_API_KEY")
    say(page, "Is anyone there?")
    expect(page.locator("#composer .error")).to_contain_text("There is no model to talk to")
    expect(page.get_by_label("Message", exact=True)).to_have_value("Is anyone there?")
    assert not server.context.conversations()


def test_a_clients_conversation_takes_no_message_here(signed_in, page):
    server = signed_in()
    Conversation("chat", server.url).ask("Hello.")
    page.goto(server.address())
    expect(page.locator("#m1")).to_be_visible()
    expect(page.locator("#composer")).to_have_count(0)
