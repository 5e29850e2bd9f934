import re

from playwright.sync_api import expect

from fanfold.console import Viewer
from fanfold.console.pages.overview import PER_PAGE
from fanfold.engine import Context
from fanfold.phrases import dollars
from support import Conversation, Reply, Usage


def test_a_conversation_has_its_gauge_folds_cost_and_saving(folded, page):
    server, _ = folded
    found, total = server.context.conversation("last"), server.context.usage().total
    page.get_by_role("link", name="Conversations").click()
    cells = page.locator(f"#c-{found.id}").locator("th, td")
    expect(cells.nth(0)).to_contain_text("Fix the importer.")
    expect(cells.nth(1)).to_contain_text(f"{100 * found.tokens // found.window}%")
    expect(cells.nth(3)).to_have_text(str(len(server.context.folds("last"))))
    expect(cells.nth(4)).to_have_text(dollars(total.cost))
    expect(cells.nth(5)).to_have_text(dollars(total.saved))


def test_spending_is_shown_by_day_and_model_as_it_happens(signed_in, provider, page):
    prices = {"input_price": 10, "output_price": 0}
    server = signed_in(models={"large": prices, "small": prices})
    expect(page.get_by_role("heading", name="No conversations yet")).to_be_visible()
    for model, tokens in (("large", 30_000), ("small", 10_000)):
        provider.script(Reply("Hello.", usage=Usage(tokens)))
        Conversation("chat", server.url, model=model).ask(f"Hello, {model}.")
    expect(page.locator("#spent")).to_have_text("$0.40")
    expect(page.locator("#models tbody tr")).to_have_text(
        [re.compile(r"large.*\$0\.30", re.S), re.compile(r"small.*\$0\.10", re.S)]
    )
    bars = page.locator(".chart rect")
    expect(bars).to_have_text([re.compile(r"large: \$0.30"), re.compile(r"small: \$0.10")])
    assert [bar.get_attribute("height") for bar in bars.all()] == ["75.0%", "25.0%"]


def test_another_programs_conversation_appears(signed_in, serve_process, page):
    signed_in()
    Conversation("messages", serve_process().url).ask("Sent through another process.")
    expect(page.get_by_role("link", name="Sent through another process.")).to_be_visible()


def test_only_whoever_runs_the_server_is_told_of_other_owners(signed_in, console, page):
    async def member(_):
        return Viewer("bo")

    server = signed_in()
    client = Conversation("chat", server.url)
    client.headers["x-fanfold-owner"] = "ana"
    client.ask("Hello.")
    expect(page.locator("#others")).to_contain_text("Other owners have data: ana.")
    expect(page.locator("h1")).to_have_text("No conversations of your own")

    page.goto(console(authenticate=member).root)
    expect(page.locator("h1")).to_have_text("No conversations yet")
    expect(page.locator("main")).not_to_contain_text("ana")


def test_search_leads_to_a_folded_original(folded, page):
    page.get_by_role("searchbox").fill("ledger.csv")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark").first).to_contain_text("ledger")
    page.locator(".hit a").first.click()
    expect(page.locator("#m1.folded:target")).to_be_in_viewport()


def test_many_conversations_come_in_pages(signed_in, page):
    with Context.stored() as context:
        for number in range(PER_PAGE + 2):
            context.prepare([{"role": "user", "content": f"Question {number}"}])
    signed_in()
    rows = page.locator(".conversations tbody a")
    expect(rows).to_have_count(PER_PAGE)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_have_text(["Question 1", "Question 0"])
