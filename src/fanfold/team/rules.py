"""Access rules for routes. A route without one is refused to everyone."""

from enum import Enum

from aiohttp import web

from fanfold.team.people import Person

PERSON = web.RequestKey("person", Person)


class Rule(Enum):
    """Who may use a route."""

    PUBLIC = "anyone"
    MONITOR = "whoever has the server's access token"
    MEMBER = "a person, for what is theirs or their workspace's"
    ADMIN = "an admin, for what is their workspace's"


def caller(request: web.Request) -> Person:
    """The authenticated person: the only source of a request's workspace and owner."""
    return request[PERSON]


def address_of(route: web.AbstractRoute) -> tuple[str, str]:
    """A route's method and its path, with {name} for each part that varies."""
    method = "GET" if route.method == "HEAD" else route.method
    return method, route.resource.canonical if route.resource else ""
