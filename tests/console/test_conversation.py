import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fanfold.events import Compacted
from support import Conversation, Raw, Reply, Usage, prose


def test_folded_messages_are_dimmed_above_a_divider(folded, page):
    server, client = folded
    cut = server.context.folds("last")[-1].cut
    lines = [str(event) for event in server.context.events("last") if isinstance(event, Compacted)]
    assert lines[0].startswith("Auto-compacted context")
    expect(page.locator(".message")).to_have_count(len(client.history) - 1)
    expect(page.locator(".message.folded")).to_have_count(cut)
    expect(page.locator(".divider")).to_have_text(lines)
    expect(page.locator(f"#m{cut}.folded + .divider + #m{cut + 1}:not(.folded)")).to_be_visible()
    colour = "element => getComputedStyle(element).color"
    assert page.locator("#m1").evaluate(colour) != page.locator(f"#m{cut + 1}").evaluate(colour)


def test_the_switch_shows_what_the_provider_got(signed_in, provider, dialect, page):
    server = signed_in(budget=3_000, summary_enabled=False)
    client = Conversation(dialect, server.url).user("Fix the importer.").work(14)
    client.send()
    page.goto(server.address())
    page.get_by_role("link", name="What the model gets").click()
    expect(page.locator(".system", has_text=client.system)).to_have_count(1)
    halves = [provider.last.opening, provider.last.record.lstrip()]
    assert page.locator(".fold-text").all_text_contents() == halves
    expect(page.locator(".message:not(.system)")).to_have_count(len(provider.last.messages))
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON").click()
    assert json.loads(Path(download.value.path()).read_text()) == provider.last.json

    page.locator(".fold-text").get_by_role("link", name="m1", exact=True).last.click()
    expect(page.locator("#m1:target")).to_contain_text("Fix the importer.")


def test_what_was_recalled_is_shown_with_its_question(signed_in, page):
    server = signed_in(context_limit=4_000, summary_enabled=False, ledger=False)
    client = Conversation("chat", server.url, tools=None).user("Hello.")
    client.assistant("The gate's code is <b>4817</b>.").talk(20).ask("What is the gate's code?")
    page.goto(server.address())
    recalled = page.locator(".message", has_text="What is the gate's code?").locator("details")
    expect(recalled.locator("summary")).to_contain_text("recalled m2")
    recalled.locator("summary").click()
    expect(recalled.locator("pre")).to_contain_text("The gate's code is <b>4817</b>.")
    page.get_by_role("link", name="What the model gets").click()
    expect(page.locator(".fold-text").last).to_contain_text("<b>4817</b>")


def test_the_chart_has_calls_cache_hits_folds_and_limits(folded, provider, page):
    server, client = folded
    provider.script(Reply("Done.", usage=Usage(2_000, 10, cached=1_500)))
    client.ask("Thanks.")
    chart = page.locator("#calls .chart")
    expect(chart.locator("rect.cached")).to_have_text("Call 16: 2,000 tokens, 1,500 from the cache")
    expect(chart.locator("rect.fresh")).to_have_count(16)
    expect(chart.locator(".fold")).to_have_count(len(server.context.folds("last")))
    trigger, window = (chart.locator(f".{line}").bounding_box() for line in ("trigger", "window"))
    assert window["y"] < trigger["y"] < chart.locator("rect.fresh").last.bounding_box()["y"]


def test_new_messages_arrive_and_leave_the_page_as_it_was(folded, page):
    _, client = folded
    page.locator("#m3 summary").click()
    client.ask("And the exporter?")
    expect(page.locator(".message").last).to_contain_text("And the exporter?")
    expect(page.locator("#m3 pre")).to_be_visible()
    expect(page.locator("#m3 summary")).to_be_focused()


def test_the_anatomy_is_a_tab(signed_in, page):
    server = signed_in()
    Conversation("chat", server.url, system="# Rules\nYou must never push to main.").ask("Hi.")
    page.goto(server.address())
    page.get_by_role("link", name="Prompt anatomy").click()
    expect(page.get_by_role("cell", name="never push to main")).to_be_visible()
    expect(page.get_by_role("rowheader", name="bash")).to_be_visible()


def test_pin_export_and_delete(folded, provider, page):
    server, client = folded
    page.get_by_role("button", name="Pin", exact=True).click()
    page.get_by_label("Every later fold keeps this").fill("The deadline is Friday.")
    page.get_by_role("button", name="Pin it").click()
    expect(page.locator("#pins")).to_contain_text("The deadline is Friday.")
    client.ask("Go on.")
    assert "The deadline is Friday." in provider.last.fold
    page.get_by_role("button", name="Unpin").click()
    expect(page.locator("#pins")).not_to_contain_text("Friday")
    client.ask("And on.")
    assert "Friday" not in provider.last.text

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert (
        json.loads(Path(download.value.path()).read_text())["messages"][1:] == client.history[:-1]
    )

    page.get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("status").filter(has_text="Deleted 1 conversation.")).to_be_visible()
    assert not server.context.conversations()


def test_every_message_of_a_long_history_can_be_reached(signed_in, page):
    server = signed_in(budget=2_000, summary_enabled=False)
    client = Conversation("chat", server.url).user(long := prose(3_000) + " The very end.")
    for _ in range(6):
        client.assistant("Yes.").talk(20, 30).ask("More?")
        client.user("Thanks.")
    page.goto(server.address())
    expect(page.locator(".message").last).to_be_in_viewport()
    page.get_by_role("link", name="First").click()
    refs, dividers = [], 0
    while True:
        expect(page.locator(f"#m{len(refs) + 1}")).to_be_in_viewport()
        refs += page.locator(".ref").all_text_contents()
        dividers += page.locator(".divider").count()
        if not page.locator("#later").count():
            break
        page.get_by_role("link", name="later message").click()
    assert refs == [f"m{n + 1}" for n in range(server.context.conversation("last").length)]
    assert dividers == len(server.context.folds("last")) > 1

    page.goto(server.address() + "?at=1")
    page.get_by_role("link", name="more characters").click()
    expect(page.locator(".plain")).to_have_text(long)


@pytest.mark.parametrize(
    ("tokens", "colour", "percent"),
    [(7_999, "green", 79), (8_000, "orange", 80), (10_000, "red", 100)],
)
def test_the_gauge(signed_in, provider, page, tokens, colour, percent):
    server = signed_in(context_limit=10_000, summary_enabled=False)
    provider.script(Reply("Hello.", usage=Usage(tokens)))
    Conversation("chat", server.url).ask("Hello.")
    page.goto(server.address())
    expect(page.locator(f".model + #gauge .ring.{colour}")).to_be_visible()
    hint = page.locator("#gauge-hint")
    for show in (page.locator("#gauge button").hover, page.locator("#gauge button").focus):
        page.mouse.move(0, 0)
        expect(hint).to_be_hidden()
        show()
        expect(hint.locator(".meter")).to_be_visible()
    expect(hint).to_contain_text(re.compile(rf"{percent}%.*{tokens:,} of 10,000 tokens", re.S))
    page.keyboard.press("Escape")
    expect(hint).to_be_hidden()


def test_the_cost_follows_each_call_and_is_split_by_model(signed_in, provider, page):
    prices = {"input_price": 10, "output_price": 100}
    server = signed_in(models={"first": prices, "second": prices})
    provider.default = Reply("Hello.", usage=Usage(5_000, 500))
    client = Conversation("chat", server.url, model="first")
    client.ask("Hello.")
    page.goto(server.address())
    expect(page.locator("#cost button")).to_have_text("Cost: $0.10")
    client.ask("Again.", model="second")
    expect(page.locator("#cost button")).to_have_text("Cost: $0.20")
    page.locator("#cost button").hover()
    expect(page.locator("#cost-hint")).to_be_visible()
    rows = page.locator("#cost-hint tbody tr").all_inner_texts()
    assert sorted(rows) == [f"{model}\t5,000\t500\t$0.10" for model in ("first", "second")]


def test_a_local_model_costs_nothing(signed_in, provider, page):
    provider.routes["/props"] = Raw(200, {"default_generation_settings": {"n_ctx": 8_192}})
    server = signed_in()
    Conversation("chat", server.url, model="qwen3").ask("Hello.")
    page.goto(server.address())
    expect(page.locator("#cost button")).to_have_text("Cost: $0.00")


def test_no_saving_is_claimed_without_a_fold(signed_in, provider, page):
    server = signed_in(models={"m": {"input_price": 1.25, "output_price": 10}})
    client = Conversation("chat", server.url, model="m")
    for number in range(1, 9):  # some of these sums of dollars leave a rounding error
        provider.script(Reply("Hello.", usage=Usage(1_003 * number, 97)))
        client.ask("Hello.")
        page.goto(server.address())
        assert "saved" not in page.locator("#about").inner_text()


def test_an_import_that_is_past_the_trigger_says_that_its_fold_is_due(
    signed_in, page, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("FANFOLD_BUDGET", "3000")
    file = tmp_path / "long.json"
    file.write_text(json.dumps(Conversation("chat").talk(20).body()))
    assert cli("import", file).status == 0
    page.goto(signed_in().address())
    expect(page.locator("#folds")).to_contain_text("The first is due")
