import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from support import Call, Reply

NARROW, WIDE = {"width": 360, "height": 740}, {"width": 1280, "height": 800}


def check(page):
    found = Axe().run(page).response["violations"]
    serious = [v for v in found if v["impact"] in ("serious", "critical")]
    assert not [(page.url, v["id"], v["nodes"][0]["html"], v["nodes"][0]["any"]) for v in serious]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


@pytest.mark.parametrize(("scheme", "size"), [("light", WIDE), ("dark", NARROW)])
def test_no_page_has_a_serious_finding_or_scrolls_sideways(folded, provider, page, scheme, size):
    server, _ = folded
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    tabs = ("?at=1", "/view", "/m3", "/folds/1", "/anatomy", "/summary")
    others = ("/nowhere", "/", "/search?q=importer", "/settings")
    for url in [*(server.root + path for path in others), *(server.address() + t for t in tabs)]:
        page.goto(url)
        check(page)
    page.get_by_role("button", name="Compact", exact=True).click()
    check(page)

    (server.context.archive.path.parent / "fanfold.toml").write_text("max_turns = 1")
    server.context.reload()
    provider.script(Reply("Let me **look**.", [Call("recall", {"query": "paper"})]))
    page.goto(f"{server.root}/chat")
    check(page)
    page.get_by_label("Model").fill("gpt-5.5")
    page.get_by_label("Message", exact=True).fill("Look for paper.")
    page.keyboard.press("Enter")
    expect(page.locator(".question")).to_be_visible()
    check(page)


def test_a_conversation_is_compacted_by_keyboard_alone(folded, page):
    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").startswith(name):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reaches {name}")

    server, client = folded
    client.user("More.").work(4).send()
    page.goto(f"{server.root}/")
    with page.expect_navigation():
        tab_to("Fix the importer.")
    tab_to("Compact")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Compact", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    tab_to("Compact now")
    expect(page.locator("#state")).to_contain_text("takes effect")
