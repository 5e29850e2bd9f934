"""The frame that every page hangs in: routes, the guard before them, and templates."""

import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from fanfold.archive.records import Conversation
from fanfold.concurrency import off_loop
from fanfold.console.access import HEADERS, ROOT, Authenticate, Viewer, is_forged
from fanfold.engine import Context
from fanfold.errors import FanfoldError, InputError
from fanfold.proxy.routing import LOOPBACK_HOSTS

if TYPE_CHECKING:
    from jinja2 import Environment

__all__ = ["ROOT", "Console", "Link", "Page", "Visit"]

log = logging.getLogger("fanfold")

_HERE = Path(__file__).parent
_VIEWER = web.RequestKey("viewer", Viewer)
_SIGN_IN = (
    "Open the link that `fanfold ui`, `fanfold serve` or `fanfold run` printed when it started."
)

# A plain function runs on a worker thread, and so may use the archive.
Page = Callable[["Visit"], web.StreamResponse | Awaitable[web.StreamResponse]]


class Link(NamedTuple):
    label: str
    path: str  # below the console's root
    shown: Callable[[Viewer], bool] = lambda _: True


class Route(NamedTuple):
    method: str
    path: str
    page: Page


@dataclass
class Visit:
    """One request by someone who is signed in."""

    console: "Console"
    request: web.Request
    viewer: Viewer
    form: Mapping[str, str]

    @property
    def context(self) -> Context:
        return self.console.context

    def number(self, name: str, default: int = 0) -> int:
        """A whole number from the query."""
        text = self.request.query.get(name, str(default))
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise InputError(f"{name} must be a whole number")
        return int(text)

    def render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        return self.console.render(template, self.viewer, status, visit=self, **values)

    def unchanged(self, stamp: str) -> bool:
        """Whether this is a poll by a page that was rendered with the same `stamp`."""
        return self.request.headers.get("x-fanfold-stamp") == stamp

    def redirect(self, path: str) -> web.Response:
        return web.Response(status=303, headers={"Location": ROOT + path})


class Console:
    """Add routes, links and template folders, then give `mount` to the server."""

    def __init__(
        self, context: Context, authenticate: Authenticate, hosts: frozenset[str] = LOOPBACK_HOSTS
    ) -> None:
        self.context = context
        self.authenticate = authenticate
        self.hosts = hosts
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
        """Takes every path below the root, so that the cookie is never relayed to a provider."""
        for method, path, page in self.routes:
            app.router.add_route(method, ROOT + path, self.guarded(self._signed_in(page)))
        for file in (_HERE / "static").iterdir():
            app.router.add_get(f"{ROOT}/static/{file.name}", self.guarded(_static(file)))
        app.router.add_get(ROOT, self.guarded(_to_root))
        app.router.add_route("*", ROOT + "/{rest:.*}", self.guarded(self._signed_in(_missing)))
        app.on_shutdown.append(self._shut_down)

    def guarded(self, handler: Handler) -> Handler:
        """Checks Host and Origin, shows errors as pages and sets the headers, but asks no name."""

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
                response = await off_loop(self._failure, request, error)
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

    def _signed_in(self, page: Page) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if not (viewer := await self.authenticate(request)):
                raise web.HTTPUnauthorized(text=_SIGN_IN)
            request[_VIEWER] = viewer
            visit = Visit(self, request, viewer, await _read_form(request))
            made = page(visit) if inspect.iscoroutinefunction(page) else await off_loop(page, visit)
            return await made if inspect.isawaitable(made) else made

        return handle

    def _failure(self, request: web.Request, error: Exception) -> web.Response:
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


async def _read_form(request: web.Request) -> dict[str, str]:
    try:
        fields = await request.post()
    except (ValueError, LookupError):
        raise InputError("the form can't be read") from None
    return {k: v.replace("\r\n", "\n") for k, v in fields.items() if isinstance(v, str)}


def _static(file: Path) -> Handler:
    async def send(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(file, headers={"Cache-Control": "no-cache"})

    return send


async def _to_root(_: web.Request) -> web.StreamResponse:
    raise web.HTTPSeeOther(f"{ROOT}/")


def _missing(_: Visit) -> web.Response:
    raise web.HTTPNotFound(text="There is no such page.")
