"""Compacting by hand, and the statuses around a summary."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from support import Conversation, Gate, Reply, error, prose, wait_for
from support.provider import SUMMARY


@pytest.fixture
def running(signed_in, provider, page):
    """A conversation that goes through the proxy, on its page."""
    server = signed_in(summary_url=provider.url, context_limit=10_000)
    client = Conversation("chat", server.url).user("Fix the importer.").work(14)
    client.send()
    page.goto(server.address())
    return client


def compact(page, focus=""):
    page.get_by_role("button", name="Compact", exact=True).click()
    page.get_by_label("What should the summary focus on?").fill(focus)
    page.get_by_role("button", name="Compact now").click()


def test_a_running_conversation_is_compacted_edited_and_undone(running, provider, page):
    page.get_by_role("button", name="Compact", exact=True).click()
    page.get_by_role("button", name="Cancel").click()
    running.ask("Is anything folded?")
    assert not provider.last.fold

    provider.script_summary(Reply(SUMMARY, gate=(gate := Gate())))
    compact(page, "the importer's dates")
    expect(page.locator("#status")).to_have_text("Context summarizing…")
    gate.set()
    expect(page.locator("#narrative")).to_contain_text(SUMMARY)
    expect(page.locator("#status")).to_be_empty()
    assert "the importer's dates" in provider.summaries[0].text

    page.get_by_role("button", name="Edit").click()
    expect(page.locator("#draft-summary")).to_have_value(SUMMARY)
    page.locator("#draft-summary").fill("Only the dates are left to do.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#narrative")).to_contain_text("Edited by a person")
    running.ask("Go on.")
    assert "Only the dates are left to do." in provider.last.fold

    page.get_by_role("button", name="Undo", exact=True).click()
    page.get_by_role("button", name="Undo it").click()
    expect(page.locator("#fold-next")).to_contain_text("Undone")
    expect(page.locator(".message.folded")).to_have_count(0)
    running.ask("And now?")
    assert provider.last.messages[-len(running.history) + 1 :] == running.history[:-1]


def test_a_refusal_keeps_what_was_typed(running, page):
    page.get_by_role("link", name="Summary").click()
    page.get_by_role("button", name="Write").click()
    page.locator("#draft-summary").fill(text := prose(2_500))
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#edit .error")).to_contain_text("a fold has room for")
    expect(page.locator("#draft-summary")).to_have_value(text)


def test_a_failed_summary_says_why(running, provider, page):
    provider.default_summary = error("chat", 401, "That key is wrong.")
    compact(page)
    expect(page.locator("#status")).to_have_text("Context summarization interrupted")
    expect(page.locator("#notices")).to_contain_text("could not be summarised")


def test_a_short_conversation_is_left_alone(signed_in, page):
    server = signed_in()
    Conversation("chat", server.url).ask("Hello.")
    page.goto(server.address())
    compact(page)
    expect(page.locator("#compact .error")).to_contain_text("would free nothing")


def test_statuses_follow_a_turn_that_waits_for_its_summary(signed_in, provider, page):
    server = signed_in(budget=3_000, summary_wait=True)
    client = Conversation("chat", server.url, stream=True)
    client.ask("Fix the importer.")
    page.goto(server.address())
    provider.script_summary(Reply(SUMMARY, gate=(summary := Gate())))
    provider.script(Reply("Fixed.", gate=(reply := Gate())))
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(client.user("Now.").work(14).send)
        try:
            expect(page.locator("#status")).to_have_text("Context summarizing…")
            summary.set()
            expect(page.locator("#status")).to_have_text("Context summarized, resuming…")
        finally:
            summary.set()
            reply.set()
        assert sending.result() == "Fixed."
    expect(page.locator("#status")).to_be_empty()


def test_a_server_killed_during_a_summary(spawn, provider, page):
    flags = "--no-browser", "--upstream", provider.url, "--model", "gpt-5.5"
    flags += "--budget", 2_000, "--summary-wait", "true"
    server = spawn("ui", "--port", 0, *flags)
    port = server.url.rpartition(":")[2]
    page.goto(wait_for(lambda: re.search(r"http\S+open=\S+(?=\n)", server.log))[0])
    page.get_by_role("link", name="Chat", exact=True).click()
    provider.script(prose(2_500))
    provider.script_summary(Reply(SUMMARY, gate=(gate := Gate())))
    said = page.locator(".message.user .words")
    page.get_by_label("Message", exact=True).fill("Tell me everything.")
    page.keyboard.press("Enter")
    expect(page.locator("#m2")).to_be_visible()
    expect(page.locator("#stop")).to_be_hidden()
    page.get_by_label("Message", exact=True).fill("And then?")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Context summarizing…")
    wait_for(gate.reached.is_set)

    server.kill()
    server.wait()
    expect(page.locator("#offline")).to_be_visible()
    assert spawn("ui", "--port", port, *flags).url
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.get_by_role("button", name="Carry on")).to_be_visible()
    expect(page.locator("#status")).to_be_empty()
    expect(said).to_have_text(["Tell me everything.", "And then?"])

    provider.script("That was all.")
    page.get_by_role("button", name="Carry on").click()
    expect(page.locator("#m4")).to_contain_text("That was all.")
    expect(page.locator(".message:visible")).to_have_count(4)
    expect(page.locator("#status")).to_be_empty()
    assert SUMMARY in provider.last.fold


def test_with_no_key_the_earlier_summary_is_not_passed_off_as_fresh(signed_in, provider, page):
    server = signed_in(budget=6_000, summary_wait=True)
    client = Conversation("chat", server.url).user("Fix the importer.").work(20)
    client.send()
    client.user("Go on.").work(6).send()
    earlier = server.context.summary("last")
    page.goto(server.address())
    compact(page)
    told = page.locator("#narrative")
    expect(told).to_contain_text("The earlier summary")
    expect(told).to_contain_text("next request asks for it")

    page.get_by_role("button", name="Edit").click()
    page.locator("#draft-summary").fill(f"{SUMMARY} Never use floats.")
    page.get_by_role("button", name="Save").click()
    expect(told).to_contain_text(f"Edited by a person, up to m{earlier.covers}")
    assert f"Notes up to m{earlier.covers}\n" in server.context.preview("last").fold.text
    provider.script_summary("The importer is being fixed, and the dates are what is left.")
    client.ask("And now?")
    assert "the dates are what is left" in provider.last.fold
    assert "Never use floats." in provider.last.fold
    expect(told.get_by_role("heading")).to_have_text("Summary")


def test_a_summary_that_was_written_ahead_says_that_no_fold_has_it(signed_in, provider, page):
    server = signed_in(budget=6_000, summary_url=provider.url)
    client = Conversation("chat", server.url).user("Fix the importer.").loop(provider, 16)
    wait_for(lambda: server.context.summary("last"))
    page.goto(server.address() + "/summary")
    expect(page.locator("#narrative")).to_contain_text("not in a fold yet")
    client.user("Go on.").work(6).send()
    assert SUMMARY in provider.last.fold
    expect(page.locator("#narrative")).not_to_contain_text("not in a fold yet")


def test_an_edit_does_not_overwrite_a_summary_that_it_never_showed(folded, page):
    server, _ = folded
    page.get_by_role("link", name="Summary").click()
    page.get_by_role("button", name="Write").click()
    page.locator("#draft-summary").fill("Mine.")
    server.context.edit_summary("last", "Written elsewhere.")
    expect(page.locator("#narrative")).to_contain_text("Written elsewhere.")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#edit .error")).to_contain_text("has changed since you opened it")
    expect(page.locator("#draft-summary")).to_have_value("Mine.")


@pytest.mark.parametrize("requests", [0, 1])
def test_a_suspended_budget_shows_and_can_be_resumed(folded, provider, page, requests):
    server, client = folded
    hint = page.locator("#gauge-hint")
    expect(hint).to_contain_text("at about 3,")
    server.context.undo("last")
    folds = len(server.context.folds("last")) + requests
    for _ in range(requests):
        client.user("Go on.").work(8).send()
    expect(page.locator("#suspended")).to_have_text("Budget suspended")
    expect(hint).not_to_contain_text("at about 3,")
    assert len(server.context.folds("last")) == folds

    page.get_by_role("link", name="Settings").click()
    page.locator("#suspended a").click()
    page.get_by_role("button", name="Resume the budget").click()
    expect(page.locator("#suspended")).to_have_count(0)
    expect(hint).to_contain_text("at about 3,")
    client.user("Again.").work(8).send()
    assert provider.last.tokens < 4_000


def test_the_terminal_resumes_a_budget_too(folded, cli):
    server, _ = folded
    assert "not suspended" in cli("undo", "last", "--resume-budget").err
    assert "--resume-budget" in cli("undo", "last").out
    assert cli("undo", "last", "--resume-budget").status == 0
    assert not server.context.preview("last").fold.suspended
