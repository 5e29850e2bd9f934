"""Prometheus metrics, and a log line for each request. No metric names a person or a workspace."""

import logging
import time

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
from fanfold.team.rules import PERSON, address_of
from fanfold.team.team import PROXY

log = logging.getLogger("fanfold")

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_CLIENT_LEFT = 499


class Monitor:
    """Counts requests and the engine's events, and serves the metrics."""

    def __init__(self, context: Context) -> None:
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
        address = address_of(request.match_info.route)
        route = "proxy" if address == PROXY else address[1]
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        fields = {"method": request.method, "route": route, "status": status}
        fields["seconds"] = round(seconds, 3)
        if person := request.get(PERSON):
            fields |= {"workspace": person.workspace, "person": person.name}
        # Open pages and load balancers poll.
        level = logging.DEBUG if request.method == "GET" and status < 400 else logging.INFO
        log.log(level, "%s %s: %d", request.method, route, status, extra={"fields": fields})

    def _on_event(self, event: Event) -> None:
        self._events.labels(type(event).__name__.lower()).inc()
        if isinstance(event, Compacted):
            self._folded.inc(max(0, event.before - event.after))
