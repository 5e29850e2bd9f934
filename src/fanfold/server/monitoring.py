"""Prometheus metrics. None of them names an owner, a person or a workspace."""

import time
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from fanfold.engine import Context
from fanfold.events import Compacted, Event
from fanfold.proxy.server import RELAYED

RequestListener = Callable[[web.Request, str, int, float], None]  # with route, status and seconds

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_CLIENT_LEFT = 499


class Monitor:
    """Counts requests and the engine's events, and serves the metrics."""

    def __init__(self, context: Context, on_request: RequestListener | None = None) -> None:
        self._on_request = on_request
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "fanfold_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "fanfold_request_seconds",
            "Time to the end of the answer, the provider's included.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._open = Gauge("fanfold_open_requests", "Requests under way.", registry=registry)
        self._events = Counter(
            "fanfold_events", "Folds, summaries and notices.", ["kind"], registry=registry
        )
        self._folded = Counter(
            "fanfold_folded_tokens", "Tokens that folds took out of views.", registry=registry
        )
        context.subscribe(self._on_event)

    async def metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(self._registry)
        return web.Response(body=body, headers={"content-type": CONTENT_TYPE_LATEST})

    @web.middleware
    async def watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        began, status = time.monotonic(), _CLIENT_LEFT
        try:
            with self._open.track_inprogress():
                response = await handler(request)
            status = response.status
            return response
        except Exception as error:
            status = error.status if isinstance(error, web.HTTPException) else 500
            raise
        finally:
            self._record(request, status, time.monotonic() - began)

    def _record(self, request: web.Request, status: int, seconds: float) -> None:
        resource = request.match_info.route.resource
        route = resource.canonical if resource and resource.name != RELAYED else "proxy"
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if self._on_request:
            self._on_request(request, route, status, seconds)

    def _on_event(self, event: Event) -> None:
        self._events.labels(type(event).__name__.lower()).inc()
        if isinstance(event, Compacted):
            self._folded.inc(max(0, event.before - event.after))
