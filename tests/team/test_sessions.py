"""In Chromium: invitations, keys and sessions, none of which is a dead end."""

import pytest
from playwright.sync_api import expect

from fanfold.team import keys
from support.browser import browser, page  # noqa: F401
from support.team import Caller


@pytest.fixture
def server(serve_team):
    return serve_team()


@pytest.fixture
def members(server, page):  # noqa: F811
    """The admin's page of members."""
    page.goto(f"{server.url}/fanfold/members")
    sign_in(page, server.admin.key)
    expect(page.get_by_role("heading", name="Members of north")).to_be_visible()
    return page


def sign_in(tab, secret):
    tab.get_by_label("Your key or invitation").fill(secret)
    tab.get_by_role("button", name="Sign in").click()


def expire(server, kind):
    with server.team.store.writing() as db:
        db.execute(keys.keys.update().filter_by(kind=kind).values(expires=1))


def test_a_pending_invitation_is_marked_and_can_be_issued_again(server, members):
    first = server.admin.api("POST", "/people", {"name": "Cy"})
    members.reload()
    row = members.get_by_role("row").filter(has_text="Cy")
    expect(row.locator(".badge")).to_have_text("pending")
    row.get_by_role("button", name="Invite again").click()
    second = members.locator("#secret").inner_text()
    stranger = Caller(server.url, "")
    stranger.api("POST", "/join", {"invitation": first["invitation"]}, status=401)

    expire(server, "invitation")
    members.reload()
    expect(row).to_contain_text("it has expired")
    again = f"/people/{first['person']['id']}/invitation"
    third = server.admin.api("POST", again)["invitation"]
    stranger.api("POST", "/join", {"invitation": second}, status=401)
    key = stranger.api("POST", "/join", {"invitation": third})["key"]
    members.reload()
    expect(row.locator(".badge")).to_have_count(0)

    # Or an admin could take over a person's conversations.
    server.admin.api("DELETE", f"/keys/{keys.id_of(key)}")
    server.admin.api("POST", again, status=400)


def test_an_invitation_whose_answer_was_lost_is_shown_at_the_next_try(server, members):
    members.route("**/members", lambda route: (route.fetch(), route.abort()), times=1)
    members.get_by_label("Name", exact=True).fill("Cy")
    invite = members.get_by_role("button", name="Invite", exact=True)
    invite.click()
    expect(members.locator("form", has=invite)).to_contain_text("isn't answering")
    assert "Cy" in [person["name"] for person in server.admin.api("GET", "/people")]
    invite.click()
    server.admin.api("POST", "/join", {"invitation": members.locator("#secret").inner_text()})


def test_a_reload_makes_no_second_key(server, members):
    members.get_by_role("button", name="Make me a new key").click()
    expect(members.locator("#secret")).to_be_visible()
    members.reload()
    expect(members.get_by_role("heading", name="Members of north")).to_be_visible()
    mine = [k for k in server.admin.api("GET", "/keys") if k["person"] == server.admin.person.id]
    assert len(mine) == 2


def test_a_first_key_is_shown_again_on_a_reload(server, page):  # noqa: F811
    page.goto(f"{server.url}/fanfold/spend")
    sign_in(page, server.admin.api("POST", "/people", {"name": "Cy"})["invitation"])
    key = page.locator("#secret").inner_text()
    page.reload()
    expect(page.locator("#secret")).to_have_text(key)
    page.get_by_role("link", name="Continue").click()
    expect(page.get_by_role("heading", name="Spend")).to_be_visible()


def test_revoking_asks_and_leaves_an_admin_a_key(server, members):
    members.get_by_role("button", name=f"Revoke: {keys.id_of(server.admin.key)}").click()
    asked = members.get_by_role("dialog")
    expect(asked).to_contain_text("It is your only key")
    asked.get_by_role("button", name="Revoke").click()
    expect(asked.locator(".error")).to_contain_text("No admin could sign in")
    spare = Caller(server.url, server.admin.api("POST", "/keys")["key"])
    asked.get_by_role("button", name="Revoke").click()
    expect(members.get_by_role("heading", name="Sign in")).to_be_visible()
    server.admin.api("GET", "/me", status=401)
    spare.api("GET", "/me")


def test_an_ended_session_says_so_and_keeps_the_text_and_the_link(server, members):
    server.admin.conversation().ask("Hello.")
    id = server.context.conversation("last", owner=server.admin.person.owner).id
    members.goto(link := f"{server.url}/fanfold/c/{id}?at=1#m1")
    members.get_by_role("button", name="Pin", exact=True).click()
    members.locator("#pinned").fill("Typed with care.")
    expire(server, "session")
    members.get_by_role("button", name="Pin it").click()
    expect(members.locator("#pin .error")).to_contain_text("Your session has ended")
    expect(members.locator("#signed-out")).to_be_visible()

    with members.context.new_page() as other:
        other.goto(link)
        expect(other.locator("main")).to_contain_text("Your session has ended")
        sign_in(other, "wrong")
        expect(other.locator(".error")).to_contain_text("not a key")
        sign_in(other, server.admin.key)
        expect(other).to_have_url(link)
    expect(members.locator("#signed-out")).to_be_hidden()
    members.get_by_role("button", name="Pin it").click()
    expect(members.locator("#pins")).to_contain_text("Typed with care.")

    expire(server, "session")
    members.get_by_role("button", name="Sign out").click()
    expect(members.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.mark.parametrize("onward", ["//example.test", "https://example.test/fanfold/", "/v1", "é"])
def test_signing_in_leads_only_into_the_console(server, onward):
    form = {"key": server.member.key, "next": onward}
    answer = Caller(server.url, "").request("POST", "/fanfold/sign-in", data=form)
    assert answer.headers["location"] == "/fanfold/"


def test_a_form_that_reaches_two_replicas_has_one_effect(serve_team, database):
    from fanfold.engine import Context
    from fanfold.team.server import serving_team
    from support.doors import on_thread

    member = serve_team(archive=database).member
    with Context(archive=database) as context, on_thread(serving_team(context)) as url:
        answers = [
            caller.request("POST", "/fanfold/keys", data={"once": "the same"})
            for caller in (member, member.at(url), member)
        ]
    assert [answer.status_code for answer in answers] == [200, 409, 200]
    assert answers[0].text == answers[2].text
    assert len(member.api("GET", "/keys")) == 2
