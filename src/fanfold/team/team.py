"""What the routes of a team's server share, and the way to add one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.archive import spending
from fanfold.archive.optional_tables import OptionalTables
from fanfold.console import ROOT, Console, Viewer, add_pages
from fanfold.console.chats import Chats
from fanfold.console.site import Page
from fanfold.engine import Context
from fanfold.server.bodies import json_response, read_json
from fanfold.server.providers import key_variable
from fanfold.settings import Settings, override
from fanfold.team import tables
from fanfold.team.form_claims import SharedClaims
from fanfold.team.owners import accounts_of
from fanfold.team.people import Person
from fanfold.team.rules import PERSON, Rule, address_of, caller
from fanfold.team.summary_lease import SummaryLease

if TYPE_CHECKING:
    from fanfold.agent.loop import Agent

T = TypeVar("T")

API = f"{ROOT}/api"
PROXY = ("*", "/{path}")

_WORKERS = 6  # well under the size of the connection pool


@dataclass(frozen=True, kw_only=True)
class TeamViewer(Viewer):
    """A console viewer who is a person in a workspace."""

    person: Person


@dataclass
class ApiRequest:
    """One request to the API."""

    team: "Team"
    http: web.Request

    @property
    def person(self) -> Person:
        return caller(self.http)

    async def body(self, kind: type[T]) -> T:
        return await read_json(self.http, kind)


class Team:
    """The shared state and routes of a team's server.

    Once it exists, the context bills every call to its owner and the owner's workspace.
    """

    def __init__(self, context: Context, hosts: frozenset[str]) -> None:
        self.context = context
        self.store = OptionalTables(context.archive, tables.metadata, spending.metadata)
        self.rules: dict[tuple[str, str], Rule] = {PROXY: Rule.MEMBER}
        self.services: list[AbstractAsyncContextManager[Any]] = []  # open while it serves
        self.console = Console(context, _viewer, hosts)
        self.console.template_folders.append(Path(__file__).with_name("templates"))
        self.console.once.claims = SharedClaims(self.store)
        self.chats = _TeamChats(context)
        self._routes: list[web.RouteDef] = []
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="fanfold-team")
        context.join_team(accounts_of, SummaryLease(self.store).take)

        # The console's own pages show only what belongs to the viewer's owner.
        add_pages(self.console, self.chats)
        self.console.mount(alone := web.Application())
        for method, path in map(address_of, alone.router.routes()):
            public = path.startswith(f"{ROOT}/static/")
            self.rules[method, path] = Rule.PUBLIC if public else Rule.MEMBER

    def route(self, method: str, path: str, rule: Rule, handler: Handler) -> None:
        self.rules[method, ROOT + path] = rule
        self._routes.append(web.route(method, ROOT + path, handler))

    def api(
        self, method: str, path: str, rule: Rule, answer: Callable[[ApiRequest], Awaitable[Any]]
    ) -> None:
        """Adds a route below /fanfold/api. What `answer` returns is sent as JSON."""

        async def handle(request: web.Request) -> web.StreamResponse:
            made = await answer(ApiRequest(self, request))
            return made if isinstance(made, web.StreamResponse) else json_response(made)

        self.route(method, f"/api{path}", rule, handle)

    def page(self, method: str, path: str, rule: Rule, page: Page) -> None:
        self.rules[method, ROOT + path] = rule
        (self.console.get if method == "GET" else self.console.post)(path, page)

    def mount(self, app: web.Application) -> None:
        app.add_routes(self._routes)
        self.console.mount(app)

    async def read(self, query: Callable[[sa.Connection], T]) -> T:
        def work() -> T:
            with self.store.reading() as db:
                return query(db)

        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    async def write(self, change: Callable[[sa.Connection], T]) -> T:
        def work() -> T:
            with self.store.writing() as db:
                return change(db)

        return await asyncio.get_running_loop().run_in_executor(self._workers, work)


class _TeamChats(Chats):
    """The console's chats, on the server's provider key."""

    async def agent(self, viewer: Viewer, settings: Settings, id: str | None) -> "Agent":
        """Makes an agent with the key that the proxy would use."""
        variable = key_variable(settings, settings.upstream) if settings.upstream else None
        return await super().agent(viewer, override(settings, key_variable=variable), id)


async def _viewer(request: web.Request) -> Viewer | None:
    """The signed-in viewer, who may neither configure the server nor run its tools."""
    if person := request.get(PERSON):
        return TeamViewer(person.owner, name=f"{person.name} · {person.workspace}", person=person)
    return None
