"""A reader keeps their place, and a search hit is shown where it matched."""

import pytest
from playwright.sync_api import expect

from support import Conversation, prose


def top(page, selector):
    return round(page.locator(selector).bounding_box()["y"])


def test_the_text_stands_still_while_a_live_history_grows(signed_in, page):
    server = signed_in()
    client = Conversation("chat", server.url).user("Fix the importer.").work(48, 20)
    client.send()
    page.goto(server.address())
    page.locator("#m11 summary").click()
    before = top(page, "#m11")
    client.user("Go on.").work(30, 20).send()
    expect(page.locator("#m159")).to_be_attached()
    assert top(page, "#m11") == before
    expect(page.locator("#m11 pre")).to_be_visible()

    page.locator(".scroll").evaluate("pane => pane.scrollTop = 0")
    client.user("And on.").work(2, 20).send()
    expect(page.locator("#m165")).to_be_in_viewport()
    expect(page.locator("#m11")).to_have_count(0)


@pytest.mark.parametrize(("path", "link"), [("", "#m9 .ref"), ("/view", ".fold-text a >> nth=-1")])
def test_back_from_a_ref_returns_to_the_same_place(folded, page, path, link):
    server, _ = folded
    page.set_viewport_size({"width": 1280, "height": 600})
    page.goto(server.address() + path)
    page.locator("summary").nth(3).click()
    page.locator(link).evaluate("link => link.scrollIntoView({block: 'center'})")
    before = top(page, link)
    assert page.locator(".scroll").evaluate("pane => pane.scrollTop")
    with page.expect_navigation(url=lambda url: url != server.address() + path):
        page.locator(link).click()
    page.go_back()
    expect(page.locator(link)).to_be_in_viewport()
    assert abs(top(page, link) - before) <= 1


@pytest.mark.parametrize("width", [390, 1280])
def test_a_hit_deep_in_a_long_result_is_marked_and_scrolled_to(signed_in, page, width):
    server = signed_in()
    client = Conversation("chat", server.url).user("Fix the importer.").work(10)
    client.tool("read", {"path": "a.log"}, f"{prose(3_000)}\n<b>Zebras</b> & co\n{prose(3_000)}")
    client.work(10).send()
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{server.root}/search?q=zebra")
    page.locator(".hit a").click()
    expect(page.locator("#m23 mark")).to_have_text("Zebras")
    expect(page.locator("#m23 mark")).to_be_in_viewport()
    expect(page.locator("#m23 pre")).to_contain_text("<b>Zebras</b> & co")


def test_a_users_answer_to_a_suggested_command_is_not_its_output(signed_in, page, cli):
    server = signed_in()
    client = Conversation("chat", server.url).user("How do I list pods?")
    client.assistant("Try this:\n```bash\nkubectl get pods\n```").ask("Thanks, that worked.")
    page.goto(f"{server.root}/search?q=kubectl")
    expect(page.locator(".hit .badge")).to_have_text(["m2"])
    page.goto(f"{server.root}/search?q=worked")
    expect(page.locator(".hit .muted")).to_have_text(["user"])
    assert "kubectl" not in cli("search", "worked").out


def test_the_empty_overview_says_how_to_import(signed_in, page):
    signed_in()
    expect(page.locator("#overview")).to_contain_text("fanfold import")
