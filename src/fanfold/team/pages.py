"""The console's pages for signing in, members and their keys, and spending."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar, get_args

import sqlalchemy as sa
from aiohttp import web

from fanfold.concurrency import off_loop
from fanfold.console import ROOT, Link, PageRequest
from fanfold.console.site import read_form
from fanfold.errors import ArchiveError
from fanfold.settings import values
from fanfold.settings.reading import read_value
from fanfold.team import actions, keys, people
from fanfold.team.gate import COOKIE, SIGN_IN
from fanfold.team.people import Role
from fanfold.team.rules import Rule, caller
from fanfold.team.spend import form_limit
from fanfold.team.team import Team

T = TypeVar("T")

_COOKIE_LIFETIME = 30 * 86_400  # past its session's, so that a page can say that this has ended
_CONSOLE_ADDRESS = re.compile(rf"{ROOT}/(?!sign-in)[\w/-]*(?:[?#][!-~]*)?", re.ASCII)


def add_team_pages(team: Team) -> None:
    pages, guarded = _TeamPages(team), team.console.guarded
    team.route("GET", "/sign-in", Rule.PUBLIC, guarded(pages.ask_for_key))
    team.route("POST", "/sign-in", Rule.PUBLIC, guarded(pages.sign_in))
    team.page("POST", "/sign-out", Rule.MEMBER, pages.sign_out)
    team.page("GET", "/members", Rule.MEMBER, pages.members)
    team.page("POST", "/members", Rule.ADMIN, pages.invite)
    team.page("POST", "/members/{person}/invitation", Rule.ADMIN, pages.invite_again)
    team.page("POST", "/members/{person}/role", Rule.ADMIN, pages.change_role)
    team.page("POST", "/members/{person}/remove", Rule.ADMIN, pages.remove)
    team.page("POST", "/members/{person}/limit", Rule.ADMIN, pages.change_limit)
    team.page("POST", "/keys", Rule.MEMBER, pages.new_key)
    team.page("POST", "/keys/{key}/revoke", Rule.MEMBER, pages.revoke)
    team.page("GET", "/spend", Rule.MEMBER, pages.spend)
    team.page("POST", "/spend", Rule.ADMIN, pages.change_limit)
    team.console.navigation += [Link("Members", "/members"), Link("Spend", "/spend")]


class _TeamPages:
    """The handlers of the team's pages."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._store = team.store

    async def ask_for_key(self, request: web.Request) -> web.StreamResponse:
        onward = _onward(request.query.get("next", ""))
        return await self._show("sign_in.html", onward=onward, ended="ended" in request.query)

    async def sign_in(self, request: web.Request) -> web.StreamResponse:
        form, once = await read_form(request), self._team.console.once
        try:
            return await once.run("", request.path, form, partial(self._enter, request, form))
        except ArchiveError:  # its text names the database, which a stranger should not learn
            raise web.HTTPServiceUnavailable(text="The database is unavailable.") from None

    async def _enter(self, request: web.Request, form: Mapping[str, str]) -> web.StreamResponse:
        given, onward = form.get("key", ""), _onward(form.get("next", ""))

        def enter(db: sa.Connection) -> tuple[str | None, str | None]:
            first = keys.redeem(db, given)
            return first, keys.start_session(db, first or given)

        first, session = await self._team.write(enter)
        if not session:
            problem = "That is not a key or an unused invitation."
            return await self._show("sign_in.html", status=401, problem=problem, onward=onward)
        if first:
            page = await self._show("secret.html", kind="key", secret=first, onward=onward)
        else:
            page = web.Response(status=303, headers={"Location": onward})
        page.set_cookie(
            COOKIE,
            session,
            path=ROOT,
            max_age=_COOKIE_LIFETIME,
            httponly=True,
            samesite="Lax",
            secure=request.headers["origin"].startswith("https:"),
        )
        return page

    def sign_out(self, request: PageRequest) -> web.Response:
        with self._store.writing() as db:
            keys.end_session(db, request.http.cookies.get(COOKIE, ""))
        page = web.Response(status=303, headers={"Location": SIGN_IN})
        page.del_cookie(COOKIE, path=ROOT)
        return page

    def members(self, request: PageRequest) -> web.Response:
        me = caller(request.http)
        with self._store.reading() as db:
            found = people.list_people(db, me.workspace), actions.visible_keys(db, me)
            invited = {each.person: each for each in keys.list_invitations(db, me.workspace)}
        return request.render(
            "members.html", me=me, people=found[0], keys=found[1], invited=invited
        )

    def invite(self, request: PageRequest) -> web.Response:
        name, role = request.form.get("name", ""), _role(request)
        person, secret = self._change(request, actions.invite, name, role)
        return request.render("secret.html", kind="invitation", secret=secret, invited=person)

    def invite_again(self, request: PageRequest) -> web.Response:
        id = request.http.match_info["person"]
        person, secret = self._change(request, actions.invite_again, id)
        return request.render("secret.html", kind="invitation", secret=secret, invited=person)

    def change_role(self, request: PageRequest) -> web.Response:
        id = request.http.match_info["person"]
        self._change(request, actions.change_role, id, _role(request))
        return request.redirect("/members")

    def remove(self, request: PageRequest) -> web.Response:
        self._change(request, actions.remove, request.http.match_info["person"])
        return request.redirect("/members")

    def new_key(self, request: PageRequest) -> web.Response:
        secret = self._change(request, lambda db, me: keys.issue(db, me.id))
        return request.render("secret.html", kind="key", secret=secret)

    def revoke(self, request: PageRequest) -> web.Response:
        self._change(request, actions.revoke_spare_key, request.http.match_info["key"])
        return request.redirect("/members")

    def spend(self, request: PageRequest) -> web.Response:
        me = caller(request.http)
        with self._store.reading() as db:
            spend = actions.visible_spend(db, me)
        return request.render("spend.html", me=me, spend=spend)

    def change_limit(self, request: PageRequest) -> web.Response:
        limit = form_limit(request.form)
        self._change(request, actions.change_limit, request.http.match_info.get("person"), limit)
        return request.redirect("/spend")

    def _change(self, request: PageRequest, action: Callable[..., T], *arguments: Any) -> T:
        with self._store.writing() as db:
            return action(db, caller(request.http), *arguments)

    async def _show(self, template: str, **shown: Any) -> web.Response:
        return await off_loop(partial(self._team.console.render, template, None, **shown))


def _onward(address: str) -> str:
    """Where to go after signing in: this address, if it is one of the console's own."""
    return address if _CONSOLE_ADDRESS.fullmatch(address) else f"{ROOT}/"


def _role(request: PageRequest) -> Role:
    role: Role = read_value("a role", values.one_of(*get_args(Role)), request.form.get("role", ""))
    return role
