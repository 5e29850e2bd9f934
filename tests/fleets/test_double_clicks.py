"""Every button that changes something, clicked twice on a slow network, has one effect.

They fail if they leave out a route that takes a form, or a button on a page that they visit.
"""

import re
import sys

import pytest
from aiohttp import web
from playwright.sync_api import expect

from fanfold.team.keys import id_of
from support import Call, Conversation, Gate, Raw, Reply, wait_for
from support.browser import ConsoleServer, browser, click_twice, page  # noqa: F401
from support.chat_page import NOTES, answered
from support.provider import SUMMARY

BUTTONS = """() => [...document.querySelectorAll("form[method=post] button:not([type=button])")]
    .map(button => [button.form.getAttribute("action"), button.textContent])"""

# In milliseconds. On a slow network the second click comes before the answer, and on a quick one
# it lands on whatever the answer has put in the button's place.
pytestmark = pytest.mark.parametrize(("gap", "latency"), [(100, 500), (400, 500), (400, 20)])


def post_routes(mount):
    mount(app := web.Application())
    paths = {route.resource.canonical for route in app.router.routes() if route.method == "POST"}
    return {path for path in paths if "/api/" not in path and path != "/fanfold/mcp"}


class DoubleClicker:
    def __init__(self, tab, gap, latency, routes):
        self.tab, self.gap, self.latency, self.routes = tab, gap, latency, routes
        self.seen, self.clicked, self.sent = set(), set(), []
        self.network = tab.context.new_cdp_session(tab)
        self.network.send("Network.enable")
        tab.on("request", lambda request: request.method == "POST" and self.sent.append(request))

    def open(self, name, within=None):
        (within or self.tab).get_by_role("button", name=name, exact=True).click()

    def twice(self, name, within=None):
        """Clicks twice. Only one form may leave the page, and it is then sent once more."""
        button = (within or self.tab).get_by_role("button", name=name, exact=True)
        button.click(trial=True)
        self.seen |= {self._named(*each) for each in self.tab.evaluate(BUTTONS)}
        label = button.text_content()
        self.sent.clear()
        self._delay(self.latency)
        click_twice(self.tab, button, self.gap)
        self._delay(0)
        self.tab.wait_for_timeout(50)
        assert len(self.sent) == 1, name
        [request] = self.sent
        answer = request.response()
        assert answer.status < 400, name
        self.clicked.add(self._named(request.url, label))

        headers = {"origin": request.url.partition("/fanfold")[0]}
        headers["content-type"] = "application/x-www-form-urlencoded"
        again = self.tab.request.post(
            request.url, data=request.post_data, headers=headers, max_redirects=0
        )
        assert again.status == answer.status, name
        assert again.headers.get("location") == answer.headers.get("location"), name
        if answer.status == 303:
            self._arrive()

    def assert_none_is_left_out(self, elsewhere=frozenset()):
        assert {route for route, _ in self.clicked} | elsewhere == self.routes
        assert {each for each in self.seen - self.clicked if each[0] not in elsewhere} == set()

    def _arrive(self):
        """Waits for the page that a form leads to, which may have the same address."""
        expect(self.tab.locator("form[aria-busy]")).to_have_count(0)
        self.tab.wait_for_load_state()

    def _named(self, address, label):
        path = "/fanfold" + address.partition("/fanfold")[2].partition("?")[0]
        [route] = [r for r in self.routes if re.fullmatch(re.sub(r"{\w+}", "[^/]+", r), path)]
        return route, re.sub(r"\d+", "N", label)

    def _delay(self, latency):
        speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
        conditions = {"offline": False, "latency": latency, **speeds}
        self.network.send("Network.emulateNetworkConditions", conditions)


def test_in_the_console(provider, page, gap, latency, home, tmp_path, monkeypatch, request):  # noqa: F811
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    notes = tmp_path / "notes.txt"
    server = ConsoleServer(
        upstream=provider.url,
        model="gpt-4o",
        max_turns=3,
        budget=3_000,
        summary_url=provider.url,
        prices_url=f"{provider.url}/prices",
        mcp_servers={"notes": {"command": sys.executable, "args": ["-c", NOTES, str(notes)]}},
    )
    request.addfinalizer(server.close)
    request.addfinalizer(provider.closing.set)
    user = DoubleClicker(page, gap, latency, post_routes(server.console.mount))
    page.goto(server.link)
    order_folds(user, server, provider)
    chat(user, server, provider, notes)

    page.goto(f"{server.root}/settings")
    page.get_by_label("Threshold").fill("70%")
    user.twice("Save settings")
    assert (home / "fanfold.toml").read_text() == "threshold = 0.7\n"
    model = {"id": "maker/model", "pricing": {"prompt": "0.000001", "completion": "0.000002"}}
    provider.routes["/prices"] = Raw(200, {"data": [model]})
    probes = len(provider.probes)  # showing costs has asked for them in the background
    user.twice("Refresh prices")
    assert [probe.path for probe in provider.probes[probes:]] == ["/prices"]
    user.assert_none_is_left_out()


def order_folds(user, server, provider):
    tab, context = user.tab, server.context
    Conversation("chat", server.url).user("Fix the importer.").loop(provider, 20).send()

    def orders():
        return context.status(context.conversation("last")).orders

    context.pin("last", "First.")
    tab.goto(server.address())
    user.open("Pin")
    tab.locator("#pinned").fill("Second.")
    user.twice("Pin it")
    user.twice("Unpin", tab.locator("#pins form").first)
    assert orders().pins == ("Second.",)

    previous = orders().base.previous
    user.open("Undo")
    user.twice("Undo it")
    assert orders().base.handle == previous
    tab.get_by_role("link", name="Budget suspended").click()
    user.twice("Resume the budget")
    assert not orders().suspended

    provider.script_summary(Reply(SUMMARY, gate=(gate := Gate())))
    user.open("Compact")
    tab.locator("#focus").fill("dates")
    user.open("Compact now")
    wait_for(gate.reached.is_set)
    user.twice("Cancel")
    expect(tab.locator("form[aria-busy]")).to_have_count(0)
    assert not orders().compact
    asked = len(provider.summaries)
    user.open("Compact")
    user.twice("Compact now")
    assert len(provider.summaries) == asked + 1

    user.open("Edit")
    tab.locator("#draft-summary").fill("Mine.")
    user.twice("Save")
    assert orders().narrative.text == "Mine."
    user.open("Delete")
    user.twice("Delete for good")
    expect(tab.get_by_role("status").filter(has_text="Deleted 1 conversation.")).to_be_visible()


def chat(user, server, provider, notes):
    tab, question = user.tab, user.tab.locator(".question")

    def jot(text):
        def call(request):
            names = [tool["function"]["name"] for tool in request.json["tools"]]
            return Reply(calls=[Call(next(n for n in names if "jot" in n), {"text": text})])

        return call

    def answer(shown, name):
        expect(question).to_contain_text(shown)
        user.twice(name)

    tab.goto(f"{server.root}/chat")
    provider.script(*map(jot, "abcdef"))
    tab.get_by_label("Message", exact=True).fill("Take notes.")
    user.twice("Send")
    assert len(server.context.conversations()) == 1
    answer("text: a", "Allow")
    answer("text: b", "Deny")
    for shown in ("text: c", "Go on?", "text: d", "text: e", "text: f"):
        expect(question).to_contain_text(shown)
        user.twice("Go on") if shown == "Go on?" else user.open("Deny")
    answer("Go on?", "That's enough")
    expect(tab.locator("#stop")).to_be_hidden()
    assert notes.read_text() == "a"

    asked = len(provider.requests)
    provider.script(Reply("A long answer.", pause=Gate()), "Done.")
    tab.get_by_label("Message", exact=True).fill("Once.")
    user.twice("Send")
    expect(tab.locator("#draft")).to_contain_text("A")
    user.twice("Stop")
    user.twice("Carry on")
    expect(tab.locator("#messages")).to_contain_text("Done.")
    assert (len(provider.requests), provider.last.text.count("Once.")) == (asked + 2, 1)


def test_on_a_teams_server(server, provider, page, gap, latency):  # noqa: F811
    user = DoubleClicker(page, gap, latency, post_routes(server.team.mount))
    invitation = server.admin.api("POST", "/people", {"name": "Ana", "role": "admin"})["invitation"]
    page.goto(f"{server.url}/fanfold/members")
    page.get_by_label("Your key or invitation").fill(invitation)
    user.twice("Sign in")
    assert id_of(page.locator("#secret").inner_text()) == server.admin.api("GET", "/keys")[-1]["id"]
    manage_people(user, server)
    manage_a_fleet(user, server, provider)
    user.twice("Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    with ConsoleServer() as plain:
        user.assert_none_is_left_out(post_routes(plain.console.mount))


def manage_people(user, server):
    tab, api, members = user.tab, server.admin.api, f"{server.url}/fanfold/members"
    row = tab.get_by_role("row").filter(has_text="The member")

    def role():
        return server.member.api("GET", "/me")["role"]

    keys = len(api("GET", "/keys"))
    tab.goto(members)
    user.twice("Make me a new key")
    new = id_of(tab.locator("#secret").inner_text())
    assert [key["id"] for key in api("GET", "/keys")[keys:]] == [new]
    tab.goto(members)
    user.open(f"Revoke: {new}")
    user.twice("Revoke")
    assert len(api("GET", "/keys")) == keys

    tab.get_by_label("Name", exact=True).fill("Cy")
    user.twice("Invite")
    expect(tab.locator("#secret")).to_contain_text("join-")
    tab.goto(members)
    user.twice("Invite again: Cy")
    api("POST", "/join", {"invitation": tab.locator("#secret").inner_text()})

    tab.goto(members)
    user.twice("Make admin: The member")
    assert role() == "admin"
    user.twice("Make member: The member")
    assert role() == "member"
    people = len(api("GET", "/people"))
    user.open("Remove…", tab.get_by_role("row").filter(has_text="The colleague"))
    user.twice("Remove")
    assert len(api("GET", "/people")) == people - 1

    tab.goto(f"{server.url}/fanfold/spend")
    for account in (tab.get_by_role("row").filter(has_text="All of north"), row):
        account.get_by_role("textbox").fill("50")
        user.twice("Save", account)
        expect(account).to_contain_text("of $50.00")


def manage_a_fleet(user, server, provider):
    tab, api, root = user.tab, server.admin.api, f"{server.url}/fanfold"

    def save(name, version):
        user.twice(name)
        assert api("GET", "/fleets/triage")["version"] == version

    tab.goto(f"{root}/new-fleet")
    for label, text in (("Name", "triage"), ("Instructions", "Sort."), ("Model", "gpt-4o")):
        tab.get_by_label(label, exact=True).fill(text)
    save("Save", 1)
    tab.goto(f"{root}/fleets/triage/definition")
    tab.get_by_label("Instructions").fill("Sort well.")
    save("Save as version 2", 2)
    user.open("Set a limit")
    tab.get_by_label("Dollars").fill("20")
    user.twice("Save")

    user.open("Change by chatting")
    tab.get_by_label("What should change?").fill("Oldest first.")
    user.twice("Start")
    answered(tab, "m2")
    tab.get_by_role("link", name="Review and save").click()
    tab.get_by_label("Proposed instructions").fill("Sort by age.")
    save("Save as version 3", 3)
    tab.goto(f"{root}/fleets")
    for label, text in (("Its name", "other"), ("Model", "gpt-4o"), ("What should it do?", "Nap.")):
        tab.get_by_label(label).fill(text)
    user.twice("Start a setup chat")
    answered(tab, "m2")
    assert len(provider.requests) == 2
    tab.get_by_role("link", name="Review and save").click()
    user.open("Name and upstream")
    tab.get_by_label("Its name").fill("another")
    user.twice("Change")
    expect(tab.locator("h1")).to_contain_text("another")

    provider.script(Reply("Never sent.", gate=(gate := Gate())), "Sorted.")
    tab.goto(f"{root}/fleets/triage")
    tab.get_by_label("Send an event").fill("A ticket.")
    user.twice("Start a run")
    wait_for(gate.reached.is_set)
    user.twice("Stop")
    user.twice("Resume")
    [run] = api("GET", "/runs")
    assert (server.ended(run["id"])["state"], len(provider.requests)) == ("done", 4)

    for memory in ("/memory", "/fleets/triage/memory"):
        api("PUT", memory, {"key": "old", "text": "Known."})
        tab.goto(root + memory)
        (card := tab.get_by_label("old", exact=True)).fill("Known better.")
        user.twice("Save", tab.locator("form", has=card))
        assert [finding["text"] for finding in api("GET", memory)] == ["Known better."]
        adding = tab.locator("form", has_text="Add a finding")
        tab.get_by_label("Key").fill("old")
        tab.get_by_label("Text", exact=True).fill("Known best.")
        adding.get_by_role("button", name="Save").dblclick(delay=200)
        expect(adding).to_contain_text("is there already")
        assert [finding["text"] for finding in api("GET", memory)] == ["Known better."]
        user.twice("Replace it with mine", adding)
        assert [finding["text"] for finding in api("GET", memory)] == ["Known best."]
        tab.get_by_label("Key").fill("new")
        tab.get_by_label("Text", exact=True).fill("Found.")
        user.twice("Save", adding)
        user.open("Forget", tab.locator("form", has=tab.get_by_label("new", exact=True)))
        user.twice("Forget it")
        assert [finding["key"] for finding in api("GET", memory)] == ["old"]

    tab.goto(f"{root}/fleets/triage")
    user.open("Remove")
    user.twice("Remove for good")
    assert api("GET", "/fleets") == []
