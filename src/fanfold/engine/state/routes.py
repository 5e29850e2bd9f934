"""What replies teach about a model behind an upstream: its token scale and its real limit."""

import threading
import time
from collections import OrderedDict
from functools import lru_cache

from fanfold.archive.activity import read_route
from fanfold.archive.records import Route
from fanfold.dialects.refusals import Overflow
from fanfold.engine.state.journal import Journal
from fanfold.models.tokens import prior_scale
from fanfold.settings import without_secrets

LIMIT_LASTS = 24 * 3600
SMALLEST_GUESS = 1_024
_MOST_ROUTES = 10_000

_stored_as = lru_cache(maxsize=256)(without_secrets)


class Routes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._routes: OrderedDict[tuple[str, str, str], Route] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, owner: str, upstream: str, model: str) -> Route:
        key = _key(owner, upstream, model)
        if not (route := self._routes.get(key)):
            if not self._journal.archive.in_memory:
                route = self._journal.consult(lambda db: read_route(db, *key))
            with self._lock:
                route = self._routes.setdefault(key, route or Route(*key, prior_scale(model)))
                if len(self._routes) > _MOST_ROUTES:
                    self._routes.popitem(last=False)
        return route

    def is_known(self, owner: str, upstream: str, model: str) -> bool:
        """Whether `find` would answer without asking the archive."""
        return _key(owner, upstream, model) in self._routes

    def forget(self, owner: str) -> None:
        with self._lock:
            for key in [key for key in self._routes if key[0] == owner]:
                del self._routes[key]


def _key(owner: str, upstream: str, model: str) -> tuple[str, str, str]:
    return owner, _stored_as(upstream), model


def learned_limit(route: Route) -> int | None:
    return route.limit if time.time() - route.learned < LIMIT_LASTS else None


def learn_limit(route: Route, overflow: Overflow, sent: int) -> None:
    if route.accepted >= sent:
        route.accepted = 0  # the limit has come down since
    if overflow.limit:
        route.limit = overflow.limit
    elif overflow.excess and overflow.excess < sent:
        route.limit = sent - overflow.excess
    else:
        # If all that it has accepted was small, that says little: halve, and see.
        route.limit = max(route.accepted, sent // 2, SMALLEST_GUESS)
    route.learned = time.time()


def learn_accepted(route: Route, tokens: int) -> None:
    route.accepted = max(route.accepted, tokens)
    if route.limit and tokens > route.limit:
        route.limit = tokens
