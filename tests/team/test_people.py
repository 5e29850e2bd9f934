"""Workspaces, people and keys, by the command line, the API and a browser."""

import json

import pytest

from fanfold.team.keys import id_of
from support.browser import browser, page  # noqa: F401
from support.conversation import http
from support.team import Caller


def test_the_operator_sets_a_workspace_up(cli, serve_team, home):
    ana = cli("team", "create", "lab", "--admin", "Ana").out.strip()
    bo = cli("team", "add", "lab", "Bo").out.strip()
    second = cli("team", "key", "lab", "Bo").out.strip()
    limited = cli("team", "limit", "lab", "$2.50", "--person", "Bo", "--per", "day")
    assert limited.out == "Bo may spend $2.50 a day.\n"
    server = serve_team()
    assert Caller(server.url, ana).api("GET", "/me")["role"] == "admin"
    assert Caller(server.url, bo).api("GET", "/spend")["people"][0]["limit"] == 2.5
    lab = json.loads(cli("team", "list", "--json").out)[0]
    assert lab["people"][1]["keys"] == [id_of(bo), id_of(second)]
    assert "$2.50 a day" in cli("team", "list").out
    stored = b"".join(file.read_bytes() for file in home.glob("archive.db*"))
    assert id_of(bo).encode() in stored
    assert bo[-24:].encode() not in stored

    cli("team", "revoke", "lab", bo)
    Caller(server.url, bo).api("GET", "/me", status=401)
    Caller(server.url, second).api("GET", "/me")
    cli("team", "remove", "lab", "Bo")
    Caller(server.url, second).api("GET", "/me", status=401)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "lab", "--admin", "Bo"], "already a workspace"),
        (["create", "a/b", "--admin", "Bo"], "letters, digits and hyphens"),
        (["create", "new", "--admin", " "], "printable"),
        (["add", "lab", "Ana"], "already in"),
        (["add", "nowhere", "Bo"], "no workspace nowhere"),
        (["remove", "lab", "Ana"], "only admin"),
        (["revoke", "lab", "abc"], "no such key"),
        (["limit", "lab", "nan"], "amount in dollars"),
        (["limit", "lab", "5", "--person", ""], "no such person"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, arguments, cause):
    cli("team", "create", "lab", "--admin", "Ana")
    before, result = cli("team", "list"), cli("team", *arguments)
    assert (result.status, cause in result.err) == (2, True)
    assert cli("team", "list") == before


def test_an_invitation_gives_one_key_that_the_admin_never_sees(serve_team, database):
    server = serve_team(archive=database)
    invited, stranger = server.admin.api("POST", "/people", {"name": "Cy"}), Caller(server.url, "")
    joining = {"invitation": invited["invitation"]}
    key = stranger.api("POST", "/join", joining)["key"]
    stranger.api("POST", "/join", joining, status=401)
    assert Caller(server.url, key).api("GET", "/me") == invited["person"]


def test_a_name_that_is_used_again_inherits_nothing(serve_team):
    server = serve_team()
    server.member.conversation().ask("A private matter.")
    server.admin.api("DELETE", f"/people/{server.member.person.id}")
    invited = server.admin.api("POST", "/people", {"name": server.member.person.name})
    key = server.admin.api("POST", "/join", {"invitation": invited["invitation"]})["key"]
    overview = Caller(server.url, key).request("GET", "/fanfold/")
    assert (overview.status_code, "private matter" in overview.text) == (200, False)


def test_a_workspace_keeps_an_admin_and_bad_input_is_named(serve_team):
    server = serve_team()
    admin, me = server.admin, f"/people/{server.admin.person.id}"
    admin.api("PATCH", me, {"role": "member"}, status=400)
    for body in ({"dollars": -1}, {"dollars": 1, "period": "year"}, {"dolars": 1}, []):
        admin.api("PUT", "/limit", body, status=400)
    admin.api("PATCH", f"/people/{server.member.person.id}", {"role": "admin"})
    admin.api("PATCH", me, {"role": "member"})
    admin.api("PUT", "/limit", {"dollars": 1}, status=403)


def test_a_session_is_for_the_console_only_and_ends_with_its_key(serve_team):
    server = serve_team()
    stranger = Caller(server.url, "")
    signed_in = stranger.request("POST", "/fanfold/sign-in", data={"key": server.member.key})
    cookie = {"cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    http.cookies.clear()

    def status(method, path, **headers):
        return stranger.request(method, path, headers=cookie | headers).status_code

    assert status("GET", "/fanfold/members") == 200
    assert status("POST", "/v1/chat/completions") == 401
    assert status("POST", "/fanfold/api/keys", origin="http://127.0.0.1:1") == 403
    server.admin.api("DELETE", f"/keys/{id_of(server.member.key)}")
    assert status("GET", "/fanfold/api/me") == 401


def test_in_a_browser(serve_team, page):  # noqa: F811
    from playwright.sync_api import expect

    server, name = serve_team(), "<b>Cy</b>"

    def sign_in(secret):
        page.get_by_label("Your key or invitation").fill(secret)
        page.get_by_role("button", name="Sign in").click()

    page.goto(f"{server.url}/fanfold/")
    sign_in("wrong")
    expect(page.locator(".error")).to_contain_text("not a key")
    sign_in(server.admin.key)
    page.get_by_role("link", name="Members").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_role("button", name="Invite").click()
    invitation = page.locator("#secret").inner_text()

    page.get_by_role("link", name="Spend").click()
    row = page.get_by_role("row").filter(has_text=name)
    for typed, shown in (("lots", "amount in dollars"), ("12.5", "$12.50 of $12.50")):
        row.get_by_role("textbox").fill(typed)
        row.get_by_role("button", name="Save").click()
        expect(row).to_contain_text(shown)
    page.get_by_role("link", name="Members").click()
    page.get_by_role("button", name="Make admin: The member").click()
    expect(page.get_by_role("button", name="Make member: The member")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()

    sign_in(invitation)
    assert (
        Caller(server.url, page.locator("#secret").inner_text()).api("GET", "/me")["name"] == name
    )
    page.get_by_role("link", name="Continue").click()
    page.get_by_role("link", name="Spend").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody")).to_contain_text("$12.50")
