"""Every route and tool of the fleets, as each who should get nothing from it."""

import re
from types import SimpleNamespace

import pytest
from aiohttp import web

from fanfold.fleets import add_fleets
from fanfold.team.rules import Rule, address_of
from fanfold.team.team import Team
from support import Call, Reply, wait_for
from support.team import PROVIDER_KEY, Caller

# Those that the workspace shares, that only admins see, and that only the member does.
SHARED, TOOL_KEY, PRIVATE = "marmalade7421", "quince5530", "damson9917"
FORM = {
    "name": "triage",
    "instructions": "Injected.",
    "model": "m",
    "after": "2",
    "text": "Injected.",
    "key": "note",
    "dollars": "0",
    "revise": "",
}


def added_routes(context):
    def mounted():
        team.mount(app := web.Application())
        return set(map(address_of, app.router.routes()))

    team = Team(context, frozenset())
    before = mounted()
    add_fleets(team)
    return sorted(mounted() - before)


@pytest.fixture
def scene(serve_fleets, provider, database):
    """The member has a fleet with a stopped run, findings, and a setup chat."""
    tool = {"command": "true", "env": {"K": TOOL_KEY}, "workspaces": ["north"]}
    server = serve_fleets(database, mcp_servers={"t": tool})
    member = server.member
    fields = {"instructions": f"Mind the {SHARED}.", "limits": {"turns": 1}}
    fleet = server.define(by=member, **fields)
    provider.script(Reply(calls=[Call("memory_save", {"key": "note", "text": SHARED})]))
    run = server.run(f"About {SHARED}.")
    server.define(**fields, tools=["t"])
    member.api("PUT", "/memory", {"key": "note", "text": SHARED})
    provider.script(Reply(calls=[Call("propose_instructions", {"text": PRIVATE})]), "Proposed.")
    form = {"name": "triage", "text": PRIVATE, "revise": ""}
    begun = member.request("POST", "/fanfold/setups", data=form)
    chat = begun.headers["location"].rpartition("/")[2]
    wait_for(lambda: server.team.chats.turns[chat].task.done())

    routes = added_routes(server.context)
    parts = {"fleet": "triage", "run": run["id"], "chat": chat, "number": "2"}

    def visit(caller, method, path, **other):
        url = path.format_map(parts | other) + "?key=note"
        if "/api/" not in path:
            form = {k: FORM[k] for k in list(FORM)[:4]} if path == "/fanfold/fleets" else FORM
            return caller.request(method, url, data=form if method == "POST" else None)
        wanted = {"{fleet}": "instructions model", "events": "text", "memory": "key text"}
        body = {key: FORM[key] for key in wanted.get(path.rpartition("/")[2], "").split()}
        body = {"dollars": 0} if path.endswith("limit") else body
        return caller.request(method, url, json=body, headers={"idempotency-key": "k"})

    def state():
        paths = ("/fleets/triage", "/runs", "/memory", "/fleets/triage/memory")
        server.context._core.limit_spending().flush()
        return [server.admin.api("GET", path) for path in paths]

    return SimpleNamespace(**locals())


def test_strangers_and_other_workspaces_see_and_change_nothing(scene):
    server, before = scene.server, scene.state()
    hidden = SHARED, TOOL_KEY, PRIVATE, PROVIDER_KEY, scene.fleet["id"], scene.run["id"], "north"
    for route in scene.routes:
        assert server.team.rules[route] in (Rule.MEMBER, Rule.ADMIN)
        refused = scene.visit(Caller(server.url, ""), *route)
        assert refused.status_code == 401 or refused.headers["location"].endswith("sign-in")
    # Those that name nothing come last, since they make a fleet of that name in their workspace.
    named = [r for r in scene.routes if "{" in r[1] and r != ("PUT", "/fanfold/api/fleets/{fleet}")]
    for route in (*named, *(route for route in scene.routes if route not in named)):
        answer = scene.visit(server.outsider, *route)
        assert [text for text in hidden if text in answer.text] == [], route
        assert answer.status_code < 500, route
        if route in named:
            absent = scene.visit(server.outsider, *route, fleet="none", run="00", chat="00")
            assert (answer.status_code, answer.text) == (404, absent.text), route
    assert scene.state() == before


def test_roles_within_the_workspace(scene):
    server, before = scene.server, scene.state()
    pages = [route for route in scene.routes if route[0] == "GET"]
    for name, sees in (("member", PRIVATE), ("colleague", None), ("admin", None)):
        caller = getattr(server, name)
        answers = {path: scene.visit(caller, "GET", path) for _, path in pages}
        own = ("/", f"/search?q={PRIVATE[:-1]}*", f"/c/{scene.chat}", f"/c/{scene.chat}/summary")
        text = "".join(answer.text for answer in answers.values())
        text += "".join(caller.request("GET", f"/fanfold{path}").text for path in own)
        assert {t for t in (SHARED, TOOL_KEY, PRIVATE) if t in text} == {SHARED, sees} - {None}
        failed = {path: a.status_code for path, a in answers.items() if a.status_code != 200}
        assert failed.pop("/fanfold/runs/{run}/folds/{number}") == 404  # it has none
        assert failed == ({} if name == "member" else {"/fanfold/setups/{chat}": 404})

    open_to_members = re.compile(r"/(memory|events|stop|resume)$")
    for method, path in scene.routes:
        if method != "GET" and not open_to_members.search(path):
            answer = scene.visit(server.colleague, method, path)
            assert answer.status_code == (404 if "{chat}" in path else 403), path
    assert scene.visit(server.admin, "POST", "/fanfold/setups/{chat}").status_code == 404
    assert scene.state() == before


@pytest.mark.parametrize("who", ["colleague", "outsider"])
def test_another_fleets_tools_reach_nothing(scene, provider, who):
    server, caller = scene.server, getattr(scene.server, who)
    server.define("spy", caller, workspace_memory="write" if who == "outsider" else "none")
    before, owner = scene.state(), f"north/fleet/{scene.fleet['id']}"
    tries = [
        Call(tool, arguments)
        for scope in ("fleet", "workspace", owner, "north/")
        for tool, arguments in (
            ("memory_search", {"query": "note", "scope": scope}),
            ("memory_forget", {"key": "note", "scope": scope}),
            ("memory_save", {"key": "note", "text": "Injected.", "scope": scope}),
        )
    ]
    tries += [Call("recall", {"query": word}) for word in ("marmalade*", "damson*")]
    tries += [Call("recall", {"ref": "m1", "conversation": scene.run["conversation"]})]
    provider.script(Reply(calls=tries))
    assert server.run("Look around.", name="spy", by=caller)["state"] == "done"
    offered = {tool["function"]["name"] for tool in provider.last.json["tools"]}
    assert offered == {call.name for call in tries}
    assert [text for text in (SHARED, PRIVATE) if text in provider.last.text] == []
    assert scene.state()[2:] == before[2:]
