"""What runs are charged when they are cut, crowded or killed, as the pages show it."""

import json
import re
import sys
import time

import pytest
from playwright.sync_api import expect

from support import Gate, Reply, Usage, wait_for
from support.browser import browser, page  # noqa: F401
from support.team import populate, sign_in

FASTEST = 400  # tokens a second
PER_TOKEN = 10 / 1e6  # of gpt-4o's output
PROMPT = 0.01  # at most, for a run of one line
SHORT_LEASES = """
import sys
from fanfold.cli import main
from fanfold.costs import spending
spending.RENEW_EVERY, spending.LEASE = 0.2, 4
sys.exit(main())
"""


def workspace(caller):
    return caller.api("GET", "/spend")["workspace"]


def settled(caller):
    return wait_for(lambda: not (found := workspace(caller))["held"] and found)


def most_since(began):
    return PROMPT + (time.monotonic() - began + 2) * FASTEST * PER_TOKEN


def spent_column(tab):
    names = tab.locator("tbody th").all_inner_texts()
    cells = tab.locator("[data-label=Spent]").all_inner_texts()
    return {n: float(re.search(r"\$([\d.]+)", c)[1]) for n, c in zip(names, cells, strict=True)}


def test_a_stopped_run_is_charged_for_its_time(serve_fleets, database, provider, page):  # noqa: F811
    server = serve_fleets(database)
    server.define()
    sign_in(page, server.admin, "/fleets")
    provider.script(Reply("Half of a reply", pause=(gate := Gate())))
    began, id = time.monotonic(), server.send().json()["id"]
    wait_for(gate.reached.is_set)
    assert provider.last.json["max_completion_tokens"] == 16_000
    assert 0.16 < workspace(server.admin)["held"] < 0.16 + PROMPT
    server.member.api("POST", f"/runs/{id}/stop")

    whole = settled(server.admin)
    assert FASTEST * PER_TOKEN < whole["spent"] == whole["estimated"] < most_since(began)
    for path in (f"/runs/{id}", "/fleets/triage", "/fleets", "/spend"):
        page.goto(f"{server.url}/fanfold{path}")
        expect(page.locator("main")).to_contain_text("~$0.")


def test_a_killed_servers_holds_are_settled_when_their_leases_lapse(
    database,
    serve_process,
    provider,
    monkeypatch,
    cli,
    tmp_path,
    page,  # noqa: F811
):
    monkeypatch.setenv("FANFOLD_DATABASE", database)
    admin = populate(database)["admin"]
    (file := tmp_path / "fleet.json").write_text(
        json.dumps({"instructions": "Go.", "model": "gpt-4o"})
    )
    cli("fleet", "apply", "north", "desk", file)
    first = serve_process("--team", command=[sys.executable, "-c", SHORT_LEASES])
    admin = admin.at(first.url)
    provider.default, began = Reply("Half of a reply", pause=Gate()), time.monotonic()
    ids = [cli("fleet", "send", "north", "desk", text).out.strip() for text in ("One.", "Two.")]
    wait_for(lambda: len(provider.requests) == 2)
    time.sleep(5)  # past the first lease, which a living server renews
    assert (workspace(admin)["spent"], workspace(admin)["held"] > 0.32) == (0, True)
    for id in ids:  # so that the next server makes no call
        first.kill()
        cli("fleet", "stop", "north", id)
    most = 2 * most_since(began)

    admin = admin.at(serve_process("--team").url)
    whole = settled(admin)
    assert 2 * 5 * FASTEST * PER_TOKEN < whole["spent"] == whole["estimated"] < most
    sign_in(page, admin, "/spend")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"~\$0\.\d+ .*\s+\$0\.00"))


def test_runs_wait_for_the_holds_of_others(serve_fleets, database, provider, page):  # noqa: F811
    server = serve_fleets(database, models={"gpt-4o": {"input_price": 0, "output_price": 100}})
    server.define()
    server.admin.api("PUT", "/limit", {"dollars": 5})  # room for three holds of $1.60
    provider.default = Reply("Done.", usage=Usage(50, 10), gate=(gate := Gate()))
    ids = [server.send(f"Event {n}.").json()["id"] for n in range(16)]
    wait_for(lambda: all(server.member.api("GET", f"/runs/{id}")["turns"] for id in ids))
    wait_for(lambda: len(provider.requests) >= 3)
    assert (len(provider.requests), workspace(server.admin)["held"]) == (3, pytest.approx(4.8))
    sign_in(page, server.member, "/fleets/triage")
    expect(page.get_by_text("running", exact=True)).to_have_count(16)

    gate.set()
    expect(page.get_by_text("done", exact=True)).to_have_count(16)  # with no reload
    assert {request.json["max_completion_tokens"] for request in provider.requests} == {16_000}
    assert settled(server.admin)["spent"] == pytest.approx(0.016)


def test_a_run_stops_only_when_waiting_would_not_help(server, provider):
    server.define()
    server.admin.api("PUT", "/limit", {"dollars": 0.05})
    provider.default = Reply("Done.", usage=Usage(50, 4_700))
    assert server.run("One.")["state"] == "done"
    assert 256 < provider.last.json["max_completion_tokens"] < 2_500
    assert "the spending limit of the workspace north" in server.run("Two.")["outcome"]


def test_the_page_names_the_nearest_limit_and_its_rows_add_up(
    serve_fleets,
    database,
    provider,
    page,  # noqa: F811
):
    server = serve_fleets(database, models={"*": {"input_price": 0, "output_price": 1_000}})
    admin, member = server.admin, server.member
    server.define()
    provider.default = Reply("Done.", usage=Usage(50, 100))
    for caller in (member, server.colleague, server.colleague):
        caller.conversation(max_tokens=100).ask("Hello")
    server.run(by=admin)
    admin.api("DELETE", f"/people/{server.colleague.person.id}")
    admin.api("PUT", f"/people/{member.person.id}/limit", {"dollars": 3, "period": "day"})
    settled(admin)

    sign_in(page, member, "/spend")
    expect(page.locator("#nearest")).to_contain_text("Your own limit")
    assert spent_column(page) == {"The member": 0.1}
    admin.api("PUT", "/limit", {"dollars": 0.45})
    assert member.conversation(max_tokens=100).user("Hello").post().status_code == 402
    page.reload()
    expect(page.locator("#nearest")).to_contain_text("The limit of the whole workspace")
    expect(page.locator("#nearest")).to_contain_text("$0.05 of $0.45 this month")

    sign_in(page, admin, "/spend")
    assert spent_column(page) == {
        "All of north": 0.4,
        "The admin": 0.1,
        "The member": 0.1,
        "Removed people, and runs that the operator sent": 0.2,
    }
