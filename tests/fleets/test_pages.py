"""In Chromium: from a setup chat to a run and its memory."""

from playwright.sync_api import expect

from support import Call, Reply
from support.browser import browser, page  # noqa: F401
from support.team import sign_in

PROPOSED = "\n  Sort <b>tickets</b> & </textarea> keep this.\n\nNever close one.  \n"


def propose(text):
    return Reply(calls=[Call("propose_instructions", {"text": text})])


def test_from_a_setup_chat_to_a_run(server, provider, page):  # noqa: F811
    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    def instructions(version):
        fleet = server.admin.api("GET", f"/fleets/triage?version={version}")
        return fleet["definition"]["instructions"]

    sign_in(page, server.member, "/fleets")
    provider.script(propose(PROPOSED), "Have a look.")
    page.get_by_label("Its name").fill("triage")
    page.get_by_label("Model").fill("gpt-4o")
    page.get_by_label("What should it do?").fill("Sort tickets. Between us, Bob is slow.")
    press("Start a setup chat")
    expect(page.locator("#messages")).to_contain_text("Have a look.")
    assert server.admin.api("GET", "/fleets") == []

    chat = page.url
    press("Review and save", "link")
    provider.script(propose("Something that nobody has reviewed."), "Changed.")
    server.member.request("POST", chat.removeprefix(server.url) + "/send", data={"text": "More."})
    press("Save as version 1")
    expect(page.get_by_role("heading", name="triage", exact=True)).to_be_visible()
    assert instructions(1) == PROPOSED

    provider.script(propose("Sort tickets by age."), "Revised.")
    press("Change by chatting")
    page.get_by_label("What should change?").fill("Oldest first.")
    press("Start")
    expect(page.locator("#messages")).to_contain_text("Revised.")
    assert "Never close one." in provider.last.text
    assert "Bob" not in provider.last.text
    press("Review and save", "link")
    page.get_by_label("Proposed instructions").fill("Sort tickets by age, kindly.")
    press("Save as version 2")
    press("Definition", "link")
    page.get_by_label("tool_window").fill("4")
    press("Save as version 3")
    expect(page.get_by_text("version 3", exact=True)).to_be_visible()
    assert [instructions(n) for n in (1, 3)] == [PROPOSED, "Sort tickets by age, kindly."]

    save = Call("memory_save", {"key": "<i>oldest</i>", "text": "Ticket 3."})
    provider.script(Reply(calls=[save]), "All sorted.")
    page.get_by_label("Send an event").fill("Monday's tickets.")
    press("Start a run")
    expect(page.locator("#run")).to_contain_text("All sorted.")
    assert "Oldest first." not in provider.last.text
    page.goto(f"{server.url}/fanfold/fleets/triage/memory")
    expect(page.get_by_label("<i>oldest</i>")).to_have_value("Ticket 3.")
    press("Forget")
    press("Forget it")
    expect(page.get_by_text("Nothing has been saved here yet.")).to_be_visible()


def test_an_admins_forms(serve_fleets):
    server = serve_fleets(mcp_servers={"t": {"command": "true", "workspaces": ["north"]}})

    def post(path, status=303, **form):
        assert server.admin.request("POST", f"/fanfold{path}", data=form).status_code == status

    new = {"name": "triage", "instructions": "Sort.", "model": "m", "limits.turns": "7"}
    post("/fleets", **new, **{"tools.t": "on"})
    post("/fleets", 409, **new)
    post("/fleets", 400, **new, after="1", **{"tools.other": "on"})
    post("/fleets/triage/limit", dollars="$2.50", period="week")
    fleet = server.admin.api("GET", "/fleets/triage")
    assert (list(fleet["definition"]["tools"]), fleet["definition"]["limits"]["turns"]) == (
        ["t"],
        7,
    )
    assert (fleet["spend"]["limit"], fleet["spend"]["period"]) == (2.5, "week")
    post("/fleets/triage/remove")
    assert server.admin.api("GET", "/fleets") == []


def test_an_admin_chooses_tools_under_a_header_of_one_line(serve_fleets, page):  # noqa: F811
    offered = {"command": "true", "workspaces": ["*"]}
    server = serve_fleets(mcp_servers={"tracker": offered, "wiki": offered})
    server.define(tools=["wiki"])
    page.set_viewport_size({"width": 1024, "height": 900})
    page.goto(f"{server.url}/fanfold/sign-in")
    page.locator("[name=key]").fill(server.admin.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Fleets").wait_for()
    page.goto(f"{server.url}/fanfold/fleets/triage/definition")
    assert page.locator("header.top").bounding_box()["height"] < 60
    page.get_by_label("tracker").check()
    page.get_by_role("button", name="Save as version 2").click()
    page.get_by_text("Tools: memory, recall, tracker, wiki.").wait_for()


def test_memory_overwrites_nothing_unasked(serve_fleets, database, page):  # noqa: F811
    server = serve_fleets(database)

    def put(key, text):
        server.admin.api("PUT", "/memory", {"key": key, "text": text})

    def stored():
        return {one["key"]: one["text"] for one in server.admin.api("GET", "/memory")}

    def card(label):
        return page.locator("form", has=page.get_by_label(label, exact=True))

    def press(name, label):
        card(label).get_by_role("button", name=name, exact=True).click()

    for key in ("ink", "paper", "toner"):
        put(key, "Old.")
    sign_in(page, server.member, "/memory")
    expect(page.get_by_role("button", name="Replace it with mine")).to_have_count(0)
    page.get_by_label("paper", exact=True).fill("Mine, unsaved.")
    put("paper", "Theirs.")
    for text in ("Blue.", "Black."):
        page.get_by_label("ink", exact=True).fill(text)
        press("Save", "ink")
        expect(card("ink").locator("textarea")).to_have_text(text)  # as the server wrote it
    expect(page.get_by_label("paper", exact=True)).to_have_value("Mine, unsaved.")

    press("Save", "paper")
    expect(card("paper")).to_contain_text("As The admin saved it, it says: “Theirs.”")
    page.get_by_label("Key").fill(" toner ")
    page.get_by_label("Text", exact=True).fill("Added.")
    press("Save", "Key")
    expect(card("Key")).to_contain_text("is there already")
    assert stored() == {"ink": "Black.", "paper": "Theirs.", "toner": "Old."}

    press("Replace it with mine", "paper")
    expect(card("paper")).to_contain_text("By The member")
    press("Replace it with mine", "Key")
    expect(page.get_by_label("toner", exact=True)).to_have_value("Added.")
    put("ink", "Red.")
    press("Forget", "ink")
    page.get_by_role("button", name="Forget it").click()
    expect(page.get_by_role("dialog")).to_contain_text("has changed")
    assert stored() == {"ink": "Red.", "paper": "Mine, unsaved.", "toner": "Added."}


def test_a_memory_search_says_how_much_it_shows(server, provider, page):  # noqa: F811
    for n in range(27):
        finding = {"key": f"k{n}", "text": f"Printer {n} jams." if n < 25 else "Nothing."}
        server.member.api("PUT", "/memory", finding)
    sign_in(page, server.member, "/memory?q=printer")
    expect(page.locator("#findings")).to_contain_text("the best 10 of 25 matches")
    expect(page.locator("#findings textarea")).to_have_count(10)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator("#findings textarea")).to_have_count(25)

    server.define(workspace_memory="read")
    provider.script(Reply(calls=[Call("memory_search", {"query": "printer"})]))
    server.run()
    assert "the best 10 of 25 matches" in provider.last.text


def test_a_run_shows_its_folds(server, provider, page):  # noqa: F811
    server.define(context={"trigger_messages": 21, "tool_window": 2})
    steps = (Call("memory_search", {"query": f"step {n}"}) for n in range(12))
    provider.script(*(Reply("Looking. " * 200, [step]) for step in steps), "Sorted.")
    sign_in(page, server.member, f"/runs/{server.run('Sort ticket 4711.')['id']}")
    expect(page.locator("#messages .divider")).to_contain_text("Auto-compacted context")
    page.get_by_role("link", name="1 fold").click()
    expect(page.locator(".fold-text")).to_contain_text("Sort ticket 4711.")
    page.get_by_role("link", name="Show in the run").click()
    expect(page.locator("#fold-1")).to_be_in_viewport()
    assert (
        server.member.request("GET", f"/fanfold/runs/{server.run()['id']}/folds/1").status_code
        == 404
    )


def test_a_setup_chats_model_wins_over_the_roles(serve_fleets, provider, page):  # noqa: F811
    server = serve_fleets(lead_model="gpt-5.5", worker_model="gpt-4o-mini")
    sign_in(page, server.member, "/fleets")
    page.get_by_label("Its name").fill("triage")
    page.get_by_label("Model").fill("gpt-4o")
    page.get_by_label("What should it do?").fill("Sort tickets.")
    page.get_by_role("button", name="Start a setup chat").click()
    expect(page.locator("#messages")).to_contain_text("Done.")
    assert [request.json["model"] for request in provider.requests] == ["gpt-4o"]
