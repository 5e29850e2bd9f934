"""A chat when one clicks twice, types at the wrong moment, mistypes or loses the server."""

import json
import sys

import pytest
from playwright.sync_api import expect

from fanfold.agent.history import NOT_RUN, UNKNOWN
from fanfold.settings import override
from support import Call, Gate, Reply, error, prose, wait_for
from support.browser import click_twice
from support.chat_page import NOTES, answered, box, press, say, sign_in_link


def jot(text):
    return Reply(calls=[Call("notes__jot", {"text": text})])


@pytest.fixture
def notes(tmp_path):
    (file := tmp_path / "notes.txt").touch()
    return {"notes": {"command": sys.executable, "args": ["-c", NOTES, str(file)]}}, file


def hold_posts(page):
    """Keeps each form's request back, until the returned function lets it go on."""
    held = []
    page.route("**/*", lambda r: held.append(r) if r.request.method == "POST" else r.continue_())

    def release():
        wait_for(lambda: page.wait_for_timeout(10) or held)
        while held:
            held.pop().continue_()

    return release


def test_two_clicks_on_allow_approve_one_call(chat, provider, notes, page):
    chat(mcp_servers=notes[0])
    provider.script(Reply(calls=[*jot("first").calls, *jot("later").calls]))
    say(page, "Take notes.")
    allow = page.get_by_role("button", name="Allow")
    allow.click(trial=True)
    click_twice(page, allow, 400)
    expect(page.locator(".question pre")).to_have_text("text: later")
    press(page, "Deny")
    answered(page, "m5")
    assert notes[1].read_text() == "first"


def test_a_second_enter_makes_no_second_chat_and_later_typing_is_kept(chat, provider, page):
    server, release = chat(), hold_posts(page)
    say(page, "One.")
    page.keyboard.press("Enter")
    page.keyboard.type("Two")
    release()
    answered(page, "m2")
    expect(box(page)).to_have_value("Two")

    page.keyboard.type(".\nThree")
    release()
    answered(page, "m4")
    expect(box(page)).to_have_value("Three")
    expect(page.locator(".user .words")).to_have_text(["One.", "Two."])
    assert (len(server.context.conversations()), len(provider.requests)) == (1, 2)

    for tab in ("Summary", "Messages", "What the model gets", "Whole history"):
        page.get_by_role("link", name=tab, exact=True).click()
    expect(box(page)).to_have_value("Three")
    page.get_by_role("link", name="Chat", exact=True).click()
    expect(page.locator(".welcome textarea")).to_have_value("")


def test_cancel_during_compact_cancels_and_keeps_the_draft(chat, provider, page):
    server = chat()
    provider.script(prose(3_500))
    provider.script_summary(Reply(provider.default_summary, gate=(gate := Gate())))
    for ref, text in (("m2", "Tell me everything."), ("m4", "Thanks.")):
        say(page, text)
        answered(page, ref)
    box(page).fill("Half a thought")
    press(page, "Compact")
    press(page, "Compact now")
    wait_for(lambda: page.wait_for_timeout(10) or gate.reached.is_set())
    expect(page.locator("#status")).to_have_text("Context summarizing…")
    press(page, "Cancel")
    wait_for(lambda: page.wait_for_timeout(10) or provider.summaries[0].abandoned.is_set())
    expect(page.locator("#status")).to_be_empty()
    expect(box(page)).to_have_value("Half a thought")
    assert not server.context.status(server.context.conversation("last")).orders.waiting

    press(page, "Compact")
    press(page, "Compact now")
    expect(page.locator("#narrative")).to_contain_text(provider.default_summary)
    page.get_by_role("link", name="Messages").click()
    expect(box(page)).to_have_value("Half a thought")


def test_a_long_reply_is_whole_and_its_masked_example_can_be_seen(chat, provider, page):
    chat()
    code = "\n".join(f"step_{number}()" for number in range(900))
    provider.script(f'```python\n{code}\npassword = "change-me-123"\n```\n\nThat is **all**.')
    say(page, "Write it.")
    answered(page, "m2")
    expect(page.locator("#m2 strong")).to_have_text("all")
    expect(page.locator("#m2 pre")).to_contain_text('step_899() password = "[credential]"')
    press(page, "Show what is masked")
    expect(page.locator("main")).to_contain_text('password = "change-me-123"')
    assert page.goto(page.url.replace("/m2/", "/m1/")).status == 404


def test_an_error_leaves_the_page_once_it_is_over(chat, provider, page, cli_process):
    chat()
    provider.script(Reply("Slow.", gate=(gate := Gate())), error("chat", 400, "It is resting."))
    say(page, "One.")
    expect(page.locator("#stop")).to_be_visible()
    say(page, "Too early.")
    expect(page.locator("#composer .error")).to_contain_text("still under way")
    gate.set()
    expect(page.locator("#composer .error")).to_be_empty()

    say(page, "Two.")
    expect(page.locator("#controls")).to_contain_text("It is resting.")
    assert cli_process("chat", "--resume").status == 0
    answered(page, "m4")
    expect(page.locator("#controls")).to_be_empty()


def test_an_interrupted_summary_is_over_once_a_reply_has_come(chat, provider, page):
    server = chat(budget=2_000, summary_wait=True)
    provider.script(prose(2_500))
    provider.script_summary(Reply(provider.default_summary, gate=Gate()))
    say(page, "Tell me everything.")
    answered(page, "m2")
    say(page, "And then?")
    expect(page.locator("#status")).to_have_text("Context summarizing…")
    press(page, "Stop")
    expect(page.locator("#status")).to_have_text("Context summarization interrupted")
    server.context._core.settings = override(server.context.settings, budget=100_000)
    press(page, "Carry on")
    answered(page, "m4")
    expect(page.locator("#status")).to_be_empty()
    assert not provider.last.fold


def test_each_max_turns_question_counts_all_calls_since_the_message(chat, provider, dialect, page):
    chat(max_turns=2, dialect=dialect)
    provider.default = lambda _: Reply("Hm.", [Call("recall", {"query": "paper"})])
    say(page, "Look for paper.")
    for calls, answer in ((2, "Go on"), (4, "That's enough")):
        expect(page.locator(".question")).to_contain_text(f"called {calls} times")
        press(page, answer)
    press(page, "Carry on")
    expect(page.locator(".question")).to_contain_text("called 6 times")
    assert len(provider.requests) == 6


def test_a_mistyped_model_can_be_put_right(chat, provider, page):
    server = chat(lead_model="big", worker_model="small")
    provider.script(error("chat", 404, "There is no such model."))
    page.get_by_label("Model").fill("gtp-5.5")
    say(page, "Hello.")
    expect(page.locator("#controls")).to_contain_text("There is no such model.")
    page.get_by_label("Model").fill("gpt-5.5")
    press(page, "Carry on")
    answered(page, "m2")
    page.evaluate("sessionStorage.clear()")
    page.reload()
    say(page, "Again.")
    answered(page, "m4")
    assert [r.json["model"] for r in provider.requests] == ["gtp-5.5", "gpt-5.5", "gpt-5.5"]
    assert len(server.context.conversations()) == 1

    page.get_by_role("link", name="Chat", exact=True).click()
    for ref in ("m2", "m4", "m6", "m8"):
        say(page, f"Up to {ref}.")
        answered(page, ref)
    assert [r.json["model"] for r in provider.requests[3:]] == ["big"] * 3 + ["small"]


def test_a_401_says_that_the_exported_key_was_withheld(chat, provider, page, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    chat()
    provider.script(error("chat", 401, "No key."))
    say(page, "Hello.")
    expect(page.locator("#controls")).to_contain_text("OPENAI_API_KEY was not sent")
    expect(page.locator("#controls")).to_contain_text("--key-variable OPENAI_API_KEY")
    assert "authorization" not in provider.last.headers


def test_a_new_fold_is_announced_in_sight_until_the_next_message(chat, provider, page):
    chat(budget=5_000, summary_enabled=False)
    provider.script(prose(5_500), prose(700, 1))
    for ref in ("m2", "m4"):
        say(page, f"Up to {ref}.")
        answered(page, ref)
    expect(page.locator(".divider")).to_have_count(1)
    expect(page.locator(".divider")).not_to_be_in_viewport()
    expect(page.locator("#new-fold").get_by_text("Auto-compacted context")).to_be_in_viewport()
    say(page, "Thanks.")
    answered(page, "m6")
    expect(page.locator("#new-fold")).to_be_empty()


def test_a_call_that_waited_for_approval_at_a_kill_is_known_not_to_have_run(
    spawn, provider, notes, page
):
    def start():
        flags = "--upstream", provider.url, "--model", "gpt-5.5", "--mcp-servers", servers
        server = spawn("ui", "--no-browser", "--port", 0, *flags)
        page.goto(sign_in_link(server))
        return server

    servers = json.dumps(notes[0])
    page.goto(f"{(first := start()).url}/fanfold/chat")
    provider.script(jot("first"))
    say(page, "Take notes.")
    expect(page.locator(".question")).to_be_visible()
    path = page.url.removeprefix(first.url)
    first.kill()
    page.goto(start().url + path)
    expect(page.locator("#controls")).to_contain_text("so it was not run")
    press(page, "Carry on")
    answered(page, "m4")
    told = provider.last.text
    assert (NOT_RUN in told, UNKNOWN in told, notes[1].read_text()) == (True, False, "")
