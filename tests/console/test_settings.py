import re
import tomllib

import pytest
from playwright.sync_api import expect

from support import Conversation, Raw, wait_for

WRITTEN = "# Mine.\nbudget = 50000  # small, on purpose\n\n[summary]\nwords = 300\n"


@pytest.fixture
def file(home):
    home.mkdir()
    (home / "fanfold.toml").write_text(WRITTEN)
    return home / "fanfold.toml"


def save(page, **values):
    for label, value in values.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(value)
    with page.expect_navigation():
        page.get_by_role("button", name="Save settings").click()


def test_changes_are_saved_beside_the_comments_and_take_effect(file, signed_in, provider, page):
    server = signed_in()
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_label("Budget")).to_have_value("50000")
    page.get_by_label("Cost tracking").select_option("Off")
    page.get_by_label("Narratives").select_option("Off")
    page.get_by_label("Lead's limit").fill("64k")
    save(page, Budget="3k", Max_turns="7", Another_model="gpt-5.5", Its_limit="20k")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert "# Mine.\nbudget = 3000  # small, on purpose\n" in file.read_text()
    assert tomllib.loads(file.read_text()) == {
        "budget": 3_000,
        "max_turns": 7,
        "lead_context_limit": 64_000,
        "cost_tracking": False,
        "summary": {"words": 300, "enabled": False},
        "models": {"gpt-5.5": {"context_limit": 20_000}},
    }

    Conversation("chat", server.url).user("Fix the importer.").work(14).send()
    assert provider.last.fold
    page.goto(server.address())
    expect(page.locator("#gauge-hint")).to_contain_text("of 20,000 tokens")
    assert "$" not in page.locator("main").text_content()

    page.get_by_role("link", name="Settings").click()
    save(page, Budget="", **{"gpt-5.5": ""})
    assert server.context.settings.budget == 100_000
    assert not server.context.settings.models


def test_a_bad_value_is_refused_beside_its_field(file, signed_in, page):
    page.goto(signed_in().root + "/settings")
    save(page, Threshold="80", Budget="9k", Key_variable="sk-typed-by-mistake")
    threshold = page.get_by_label("Threshold")
    expect(threshold).to_have_accessible_description(re.compile("from 0 to 1"))
    expect(threshold).to_be_focused()
    expect(page.get_by_label("Budget")).to_have_value("9k")
    assert "sk-typed-by-mistake" not in page.content()
    assert file.read_text() == WRITTEN

    save(page, Threshold="70%")
    assert tomllib.loads(file.read_text()).items() >= {"threshold": 0.7, "budget": 9_000}.items()


def test_an_overridden_setting_says_so_and_stays(file, signed_in, monkeypatch, page):
    monkeypatch.setenv("FANFOLD_BUDGET", "20k")
    server = signed_in(max_turns=5)
    page.goto(server.root + "/settings")
    expect(page.locator(".field:has([name=budget])")).to_contain_text(
        "Overridden by FANFOLD_BUDGET"
    )
    expect(page.locator(".field:has([name=max_turns])")).to_contain_text("Overridden by a flag")
    save(page)
    assert file.read_text() == WRITTEN
    assert (server.context.settings.budget, server.context.settings.max_turns) == (20_000, 5)


def test_prices_show_their_age_and_are_refreshed(signed_in, provider, page):
    page.goto(signed_in(prices_url=f"{provider.url}/prices").root + "/settings")
    prices = page.locator("#prices")
    expect(prices).to_contain_text("Never refreshed")
    prices.get_by_role("button").click()
    expect(prices.locator(".error")).to_contain_text("it answered 404")
    model = {"id": "maker/model", "pricing": {"prompt": "0.000001", "completion": "0.000002"}}
    provider.routes["/prices"] = Raw(200, {"data": [model]})
    prices.get_by_role("button").click()
    expect(prices).to_contain_text("Refreshed just now: 1 model.")


def test_emptying_a_field_keeps_its_comment(file, signed_in, page):
    page.goto(signed_in().root + "/settings")
    save(page, Budget="")
    assert file.read_text() == WRITTEN.replace("budget = 50000  ", "")


def test_a_size_that_lacks_its_k_is_questioned(file, signed_in, page):
    page.goto(signed_in().root + "/settings")
    save(page, Budget="20", Every_model="32", Another_model="qwen*", Its_limit="128")
    for label, meant in (("Budget", "20k"), ("Every model", "32k"), ("Its limit", "128k")):
        field = page.get_by_label(label, exact=True)
        expect(field).to_have_accessible_description(re.compile(meant))
    assert file.read_text() == WRITTEN


def test_a_mistake_in_the_file_is_shown_in_the_form_and_put_right_there(file, signed_in, page):
    server = signed_in()
    file.write_text(f'threshold = 80\nmax_turns = "many"\n{WRITTEN}key_variable = "sk-a-key"\n')
    page.goto(server.root + "/settings")
    expect(page.get_by_label("Threshold")).to_have_value("80")
    expect(page.get_by_label("Threshold")).to_have_accessible_description(re.compile("from 0 to 1"))
    assert "sk-a-key" not in page.content()
    save(page, Threshold="80%", Key_variable="")
    expect(page.locator(".note[role=alert]")).to_contain_text("That was saved, but")
    save(page, Max_turns="")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert server.context.settings.threshold == 0.8

    file.write_text("budget = = 1")
    save(page, Budget="9k")
    expect(page.locator(".note[role=alert]")).to_contain_text("is not valid TOML")
    expect(page.get_by_label("Budget")).to_have_value("9k")


def test_the_gauge_follows_a_change_before_the_next_request(file, signed_in, page):
    server = signed_in()
    Conversation("chat", server.url).ask("Hello.")
    page.goto(server.address())
    hint = page.locator("#gauge-hint")
    before = hint.text_content()
    with page.context.new_page() as other:
        other.goto(server.root + "/settings")
        save(other, Budget="9k", Every_model="64k")
        expect(hint).to_contain_text("of 64,000 tokens")
        expect(hint).to_contain_text("at about 9,")
        save(other, Budget="50k", Every_model="")
        expect(hint).to_have_text(before)


def test_a_click_that_comes_before_the_pages_scripts_sends_nothing(file, signed_in, page):
    server, sent = signed_in(), []
    page.route("**/forms.js", lambda _: None)  # held until the route is removed
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    page.goto(server.root + "/settings", wait_until="commit")
    place = "document.querySelector('.save button')?.getBoundingClientRect()"
    box = wait_for(lambda: page.evaluate(place))
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.unroute("**/forms.js")
    page.wait_for_load_state()
    assert sent == []
    save(page, Budget="9k")
    expect(page.get_by_role("status")).to_contain_text("Saved")
