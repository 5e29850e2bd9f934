"""In Chromium: a setup chat's mistakes can be put right, and a run's page shows all it should."""

import pytest
from playwright.sync_api import expect

from support import Call, Reply, error
from support.browser import browser, page  # noqa: F401
from support.chat_page import press, say


def propose(text):
    return Reply(calls=[Call("propose_instructions", {"text": text})])


@pytest.fixture(autouse=True)
def _on_the_fleets_page(server, page):  # noqa: F811
    page.goto(f"{server.url}/fanfold/sign-in")
    page.locator("[name=key]").fill(server.member.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Fleets").click()


def test_a_setup_chat_changes_its_model_name_and_upstream(server, provider, page):  # noqa: F811
    server.define(by=server.member)
    page.get_by_label("Its name").fill("triage")
    page.get_by_label("Model").fill("cluade")
    page.get_by_label("What should it do?").fill("Pay bills.")
    press(page, "Start a setup chat")
    expect(page.locator("main")).to_contain_text("There is a fleet named triage already")
    provider.script(error("chat", 404, "No such model."), propose("Pay them."), "Have a look.")
    page.get_by_label("Its name").fill("pyaer")
    press(page, "Start a setup chat")
    expect(page.locator("#controls")).to_contain_text("No such model.")

    page.get_by_role("link", name="Review and save").click()
    page.get_by_label("Proposed instructions").fill("Typed meanwhile.")
    press(page, "Name and upstream")
    page.get_by_label("Its name").fill("triage")
    press(page, "Change")
    expect(page.locator("dialog")).to_contain_text("There is a fleet named triage already")
    page.get_by_label("Its name").fill("payer")
    page.get_by_label("Upstream").select_option("anthropic")
    press(page, "Change")
    expect(page.locator("h1")).to_contain_text("payer")
    expect(page.get_by_label("Proposed instructions")).to_have_value("Typed meanwhile.")

    page.get_by_role("link", name="Back to the chat").click()
    page.get_by_label("Model").fill("claude-sonnet-5-6")
    press(page, "Carry on")
    expect(page.locator("#messages")).to_contain_text("Have a look.")
    assert (provider.last.dialect, provider.last.json["model"]) == ("messages", "claude-sonnet-5-6")
    page.get_by_role("link", name="Review and save").click()
    press(page, "Save as version 1")
    expect(page.get_by_role("heading", name="payer", exact=True)).to_be_visible()
    saved = server.member.api("GET", "/fleets/payer")["definition"]
    wanted = {"instructions": "Pay them.", "model": "claude-sonnet-5-6", "upstream": "anthropic"}
    assert saved.items() >= wanted.items()
    assert server.member.api("GET", "/fleets/triage")["version"] == 1


def test_review_offers_what_was_saved_until_the_chat_proposes_again(server, provider, page):  # noqa: F811
    provider.script(propose("The model's text."), "Look.", propose("A newer text."), "Again.")
    page.get_by_label("Its name").fill("triage")
    page.get_by_label("Model").fill("gpt-4o")
    page.get_by_label("What should it do?").fill("Sort tickets.")
    press(page, "Start a setup chat")
    expect(page.locator("#messages")).to_contain_text("Look.")
    page.get_by_role("link", name="Review and save").click()
    (offered := page.get_by_label("Proposed instructions")).fill("My own text.")
    review = page.url
    press(page, "Save as version 1")
    expect(page.get_by_role("heading", name="triage", exact=True)).to_be_visible()
    page.goto(review)
    expect(offered).to_have_value("My own text.")

    page.get_by_role("link", name="Back to the chat").click()
    say(page, "Once more.")
    expect(page.locator("#messages")).to_contain_text("Again.")
    page.goto(review)
    expect(offered).to_have_value("A newer text.")


def test_a_resumed_run_counts_all_its_calls_and_gets_its_turns_afresh(server, provider, page):  # noqa: F811
    server.define(limits={"turns": 2})
    provider.default = lambda _: Reply(calls=[Call("memory_search", {"query": "x"})])
    page.goto(f"{server.url}/fanfold/runs/{server.run()['id']}")
    for calls in (4, 6):
        press(page, "Resume")
        expect(page.locator("#run")).to_contain_text(f"{calls} model calls")
        expect(page.locator("#run")).to_contain_text("limit of 2 turns")
        assert len(provider.requests) == calls


def test_a_runs_masked_example_can_be_seen_but_not_its_event(server, provider, page):  # noqa: F811
    server.define()
    provider.script('Try `password = "change-me-123"`.')
    run = server.run('Mine is password = "hunter-2-hunter".')
    page.goto(f"{server.url}/fanfold/runs/{run['id']}")
    expect(page.locator("#m2")).to_contain_text('password = "[credential]"')
    press(page, "Show what is masked")
    expect(page.locator("#m2")).to_contain_text('password = "change-me-123"')
    assert page.goto(page.url.replace("/m2/", "/m1/")).status == 404
