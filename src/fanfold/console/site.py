"""The console's web framework: routing, request checks and template rendering."""

import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.archive.records import Conversation
from fanfold.concurrency import off_loop
from fanfold.console.access import HEADERS, ROOT, Authenticate, Viewer, is_forged
from fanfold.console.once import FIELD, Once
from fanfold.engine import Context
from fanfold.errors import FanfoldError, InputError
from fanfold.proxy.routing import LOOPBACK_HOSTS

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["ROOT", "Console", "Link", "Page", "PageRequest", "query_number", "read_form"]

log = logging.getLogger("fanfold")

_HERE = Path(__file__).parent
_VIEWER = web.RequestKey("viewer", Viewer)
_SIGN_IN = (
    "Open the link that `fanfold ui`, `fanfold serve` or `fanfold run` printed when it started."
)

# A plain function runs on a worker thread, and so may use the archive.
Page = Callable[["PageRequest"], web.StreamResponse | Awaitable[web.StreamResponse]]


class Link(NamedTuple):
    """A link in the navigation bar, or among a conversation's actions."""

    label: str
    path: str  # below the console's root
    shown: Callable[[Viewer], bool] = lambda _: True


class Route(NamedTuple):
    """A page, with its method and path."""

    method: str
    path: str
    page: Page


@dataclass
class PageRequest:
    """A signed-in viewer's request for a page, with helpers to answer it."""

    console: "Console"
    http: web.Request
    viewer: Viewer
    form: Mapping[str, str]

    @property
    def context(self) -> Context:
        return self.console.context

    def number(self, name: str, default: int = 0) -> int:
        """A whole number from the query."""
        return query_number(self.http, name, default)

    def render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        return self.console.render(template, self.viewer, status, request=self, **values)

    def unchanged(self, stamp: str) -> bool:
        """Whether this is a poll by a page that was rendered with the same `stamp`."""
        return self.http.headers.get("x-fanfold-stamp") == stamp

    def redirect(self, path: str) -> web.Response:
        return web.Response(status=303, headers={"Location": ROOT + path})


class Console:
    """Holds routes, links and template folders. Add yours, then give `mount` to the server."""

    def __init__(
        self, context: Context, authenticate: Authenticate, hosts: frozenset[str] = LOOPBACK_HOSTS
    ) -> None:
        self.context = context
        self.authenticate = authenticate
        self.hosts = hosts
        self.once = Once()
        self.routes: list[Route] = []
        self.navigation: list[Link] = []
        self.actions: list[Callable[[Conversation], Link | None]] = []  # beside Compact
        self.template_folders = [_HERE / "templates"]
        self.on_shutdown: list[Callable[[], Awaitable[None]]] = []

    def get(self, path: str, page: Page) -> None:
        self.routes.append(Route("GET", path, page))

    def post(self, path: str, page: Page) -> None:
        self.routes.append(Route("POST", path, page))

    def mount(self, app: web.Application) -> None:
        """Adds the routes to an application.

        It takes every path below the root, so that the cookie is never relayed to a provider.
        """
        for method, path, page in self.routes:
            app.router.add_route(method, ROOT + path, self.guarded(self._authenticated(page)))
        for file in (_HERE / "static").iterdir():
            app.router.add_get(f"{ROOT}/static/{file.name}", self.guarded(_static(file)))
        app.router.add_get(ROOT, self.guarded(_to_root))
        app.router.add_route(
            "*", ROOT + "/{rest:.*}", self.guarded(self._authenticated(_not_found))
        )
        app.on_shutdown.append(self._shut_down)

    def guarded(self, handler: Handler) -> Handler:
        """Wraps a handler with the Host and Origin checks, error pages and security headers.

        It does not authenticate.
        """

        async def handle(request: web.Request) -> web.StreamResponse:
            began = time.perf_counter()
            try:
                if is_forged(request, self.hosts):
                    raise web.HTTPForbidden(text="This request came from another site.")
                response = await handler(request)
            except web.HTTPRedirection as onward:
                onward.headers.update(HEADERS)
                raise
            except Exception as error:
                response = await off_loop(self._error_page, request, error)
            for name, value in HEADERS.items():
                response.headers.setdefault(name, value)
            # A live page polls less often the more its polls cost.
            response.headers["Server-Timing"] = (
                f"page;dur={(time.perf_counter() - began) * 1e3:.0f}"
            )
            return response

        return handle

    def render(
        self, template: str, viewer: Viewer | None, status: int = 200, **values: Any
    ) -> web.Response:
        links = [link for link in self.navigation if viewer and link.shown(viewer)]
        html = self.templates.get_template(template).render(
            viewer=viewer, links=links, settings=self.context.settings, **values
        )
        body = html.encode(errors="replace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")

    @cached_property
    def templates(self) -> "Environment":
        from fanfold.console.templating import environment

        return environment(self.template_folders)

    def _authenticated(self, page: Page) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if not (viewer := await self.authenticate(request)):
                raise web.HTTPUnauthorized(text=_SIGN_IN)
            request[_VIEWER] = viewer
            form = await read_form(request)
            fields = {name: value for name, value in form.items() if name != FIELD}
            answer = partial(_call, page, PageRequest(self, request, viewer, fields))
            return await self.once.run(viewer.owner, request.path, form, answer)

        return handle

    def _error_page(self, request: web.Request, error: Exception) -> web.Response:
        if isinstance(error, web.HTTPException):
            status, text = error.status, error.text or error.reason
        elif isinstance(error, FanfoldError):
            status = error.status if isinstance(error, InputError) else 503
            text = str(error)
        else:
            log.error("The console failed on %s.", request.path, exc_info=error)
            status, text = 500, "Something went wrong in fanfold. Its log has the details."
        return self.render("problem.html", request.get(_VIEWER), status, code=status, text=text)

    async def _shut_down(self, _: web.Application) -> None:
        for end in self.on_shutdown:
            await end()


def query_number(request: web.Request, name: str, default: int = 0) -> int:
    """Reads a whole number from the query string."""
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"{name} must be a whole number")
    return int(text)


async def read_form(request: web.Request) -> dict[str, str]:
    try:
        fields = await request.post()
    except (ValueError, LookupError):
        raise InputError("the form can't be read") from None
    return {k: v.replace("\r\n", "\n") for k, v in fields.items() if isinstance(v, str)}


async def _call(page: Page, request: PageRequest) -> web.StreamResponse:
    made = page(request) if inspect.iscoroutinefunction(page) else await off_loop(page, request)
    return await made if inspect.isawaitable(made) else made


def _static(file: Path) -> Handler:
    async def send(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(file, headers={"Cache-Control": "no-cache"})

    return send


async def _to_root(_: web.Request) -> web.StreamResponse:
    raise web.HTTPSeeOther(f"{ROOT}/")


def _not_found(_: PageRequest) -> web.Response:
    raise web.HTTPNotFound(text="There is no such page.")
