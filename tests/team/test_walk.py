"""Every route, as each person who should get nothing from it."""

import re

import pytest
from aiohttp import web

from fanfold.team import keys
from fanfold.team.rules import Rule, address_of
from fanfold.team.team import PROXY
from support.team import PROVIDER_KEY, TOKEN, Caller

SECRET = "quincemarmalade"
PUBLIC = {"/fanfold/health", "/fanfold/ready", "/fanfold/sign-in", "/fanfold/api/join"}
FIELDS = {"text": "Injected.", "focus": "", "role": "admin", "dollars": "0", "period": "day"}


def routes(server):
    app = web.Application()
    server.team.mount(app)
    return sorted({address_of(route) for route in app.router.routes()} | {PROXY})


class Victim:
    """A member with a folded conversation, a pin, spending and a key."""

    def __init__(self, server, provider):
        self.server, self.caller = server, server.member
        talk = self.caller.conversation().user(f"My favourite jam is {SECRET}.").work(20)
        talk.send()
        self.handle = re.search(r"fold-\d+", provider.last.fold)[0]
        self.owner = self.caller.person.owner
        self.id = server.context.conversation("last", owner=self.owner).id
        self.parts = {
            "id": self.id,
            "number": "1",
            "attachment": "1",
            "person": self.caller.person.id,
            "key": keys.id_of(self.caller.key),
            "rest": "nowhere",
            "path": "v1/models",
        }

    def visit(self, caller, method, path):
        url = path.format_map(self.parts) + f"?q={SECRET[:-2]}*"
        if method in ("GET", "*"):
            return caller.request("GET", url)
        if "/api/" not in path:
            return caller.request(method, url, data=FIELDS)
        bodies = {
            "recall": {"handle": self.handle, "ref": "m1"},
            "limit": {"dollars": 0},
            "{person}": {"role": "admin"},
        }
        return caller.request(method, url, json=bodies.get(path.rpartition("/")[2], {}))

    def state(self):
        context = self.server.context
        context._core.limit_spending().flush()
        return (
            [self.caller.api("GET", path) for path in ("/me", "/keys")],
            self.caller.api("GET", "/spend")["people"],  # an admin may limit the workspace
            context.preview(self.id, owner=self.owner).messages,
            context.events(self.id, owner=self.owner),
        )


@pytest.fixture
def victim(serve_team, provider, database):
    server = serve_team(archive=database, budget=3_000, summary={"enabled": False})
    return Victim(server, provider)


def test_every_route_has_a_rule_and_few_are_public(serve_team):
    server = serve_team()
    assert [route for route in routes(server) if route not in server.team.rules] == []
    public = {path for (_, path), rule in server.team.rules.items() if rule is Rule.PUBLIC}
    assert {path for path in public if not path.startswith("/fanfold/static/")} == PUBLIC


def test_a_route_with_no_rule_is_refused_to_everyone(serve_team):
    server = serve_team(lambda team: team.console.get("/forgotten", lambda _: web.Response()))
    assert ("GET", "/fanfold/forgotten") in set(routes(server)) - set(server.team.rules)
    assert server.admin.request("GET", "/fanfold/forgotten").status_code == 403


def test_strangers_get_nowhere(victim, provider):
    server, before, calls = victim.server, victim.state(), len(provider.probes)
    revoked = server.colleague.api("POST", "/keys")["key"]
    server.admin.api("DELETE", f"/keys/{keys.id_of(revoked)}")
    invitation = server.admin.api("POST", "/people", {"name": "Invited"})["invitation"]
    for key in ("", victim.caller.key[:-1], revoked, invitation, PROVIDER_KEY, TOKEN):
        for route in routes(server):
            rule = server.team.rules[route]
            if rule is not Rule.PUBLIC and (rule, key) != (Rule.MONITOR, TOKEN):
                answer = victim.visit(Caller(server.url, key), *route)
                to_sign_in = answer.headers.get("location") == "/fanfold/sign-in"
                assert answer.status_code == 401 or to_sign_in, (key, route)
    assert (victim.state(), len(provider.probes)) == (before, calls)


def test_other_people_see_and_change_nothing(victim):
    server, before = victim.server, victim.state()
    private = [SECRET, victim.id, victim.handle, victim.caller.key, PROVIDER_KEY]
    person = victim.caller.person
    hidden_from = {
        "colleague": [*private, victim.parts["key"]],
        "admin": private,
        "outsider": [*private, victim.parts["key"], person.id, person.name, person.workspace],
    }
    for name, hidden in hidden_from.items():
        for method, path in routes(server):
            rule, of_a_person = server.team.rules[method, path], re.search("{(person|key)}", path)
            if name == "admin" and of_a_person:
                continue  # an admin does manage the workspace's people
            answer = victim.visit(getattr(server, name), method, path)
            where = name, method, path, answer.status_code
            # An error may repeat what the caller sent.
            sent = answer.request.url.path + answer.request.content.decode()
            assert [t for t in hidden if t in answer.text and t not in sent] == [], where
            assert answer.status_code < 500, where
            if rule is Rule.MONITOR or (rule, name) == (Rule.ADMIN, "colleague"):
                assert answer.status_code in (401, 403), where
            elif of_a_person or re.search("{id}|/recall|/settings|/prices", path):
                assert 400 <= answer.status_code <= 404, where
    assert victim.state() == before


def test_the_same_walk_shows_the_owner_their_own(victim):
    """Or the walks above would pass by asking wrongly."""
    shown = {
        path
        for method, path in routes(victim.server)
        if (method == "GET" or "recall" in path)
        and SECRET in victim.visit(victim.caller, method, path).text
    }
    wanted = ("/", "/search", "/c/{id}/m{number}", "/c/{id}/export", "/api/recall")
    assert {f"/fanfold{path}" for path in wanted} <= shown


def test_what_is_someone_elses_looks_like_what_does_not_exist(victim):
    server = victim.server
    named = [r for r in routes(server) if re.search("{(id|person|key)}|/recall", r[1])]
    real = [victim.visit(server.outsider, *route).text for route in named]
    swaps = {victim.parts[name]: victim.parts[name][::-1] for name in ("id", "person", "key")}
    swaps[victim.handle] = f"fold-{1:030}"
    victim.parts = {name: swaps.get(value, value) for name, value in victim.parts.items()}
    victim.handle = swaps[victim.handle]
    for route, text in zip(named, real, strict=True):
        for old, new in swaps.items():
            text = text.replace(old, new)
        assert victim.visit(server.outsider, *route).text == text, route


def test_counts_and_totals_do_not_move_with_other_peoples_work(serve_team, provider):
    server = serve_team(budget=3_000, summary={"enabled": False})
    pages = ("/", f"/search?q={SECRET}", "/spend", "/api/spend")

    def seen():
        callers = server.colleague, server.outsider
        return [c.request("GET", f"/fanfold{page}").text for c in callers for page in pages]

    before = seen()
    Victim(server, provider).state()
    unstamped = [[re.sub(r'data-stamp="[^"]*"', "", t) for t in ts] for ts in (before, seen())]
    assert unstamped[0] == unstamped[1]
