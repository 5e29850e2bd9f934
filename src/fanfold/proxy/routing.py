"""Which upstream a path belongs to, and who may use the proxy."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from fanfold.dialects import find_endpoint
from fanfold.settings import PROVIDERS

LOOPBACK_HOSTS = frozenset({"127.0.0.1", "localhost", "::1"})
_ALWAYS_NAMED = ("openai", "anthropic")
_VENDORS = PROVIDERS | {"chatgpt": "https://chatgpt.com/backend-api/codex"}
_DESTINATION = re.compile(r"(https?)/([^/?@]+)(/[^?]*)(\?.*)?")


class Router:
    """Maps a request's path to an upstream.

    A key goes only where the path or the settings say, never by a guess.
    """

    def __init__(self, named: Mapping[str, str], default: str | None) -> None:
        # Gateways have a /gemini path of their own, and their keys must not reach Google.
        vendors = _ALWAYS_NAMED if default else (*_ALWAYS_NAMED, "gemini")
        self._named = {name: PROVIDERS[name] for name in vendors} | dict(named)
        self._default = default
        self.client_limits: dict[str, int] = {}  # for `Upstream`, where there is a single client
        self._for_logins: dict[str, str] = {}
        self._aliases: dict[str, tuple[str, str]] = {}
        self._relays: dict[str, str | None] = {}

    def vendor(self, name: str) -> str:
        """A vendor's address, unless the settings have an upstream of that name."""
        return (_VENDORS | self._named)[name]

    def add(
        self,
        base: str,
        suffix: str = "",
        alias: str | None = None,
        for_logins: str | None = None,
        name: str | None = None,
    ) -> str:
        """Registers an upstream, and returns the path to give a client for it.

        The path ends in `suffix`, or in an `alias` that stands for it. A ChatGPT login may have an
        address of its own.
        """
        name = name or f"upstream-{len(self._named)}"
        self._named[name] = base
        if alias:
            self._aliases[name] = alias, suffix
        if for_logins:
            self._for_logins[name] = for_logins
        return f"/{name}{alias or suffix}"

    def relay(self, secret: str, upstream: str | None = None) -> str:
        """Returns a path under which requests name their own destination, as in /https/HOST/PATH.

        Whoever knows it can reach any host through the proxy. An `upstream` takes them all instead.
        """
        self._relays[secret] = upstream
        return f"/{secret}"

    def route(self, target: str, headers: Mapping[str, str]) -> tuple[str, str] | None:
        """The upstream's address, and the URL there for a path with its query."""
        name, slash, rest = target[1:].partition("/")
        if name in self._relays:
            return self._relayed(rest, self._relays[name])
        alias, suffix = self._aliases.get(name, ("", ""))
        if alias and f"/{rest}".startswith(alias):
            rest = (suffix + f"/{rest}".removeprefix(alias))[1:]
        if name in self._for_logins and "chatgpt-account-id" in headers:
            base = self._for_logins[name]
            return base, join(base, f"/{rest.removeprefix('v1/')}")
        if slash and name in self._named:
            return self._named[name], join(self._named[name], f"/{rest}")
        return (self._default, join(self._default, target)) if self._default else None

    def _relayed(self, target: str, upstream: str | None) -> tuple[str, str] | None:
        if not (match := _DESTINATION.fullmatch(target)):
            return None
        origin, path, query = f"{match[1]}://{match[2]}", match[3], match[4] or ""
        endpoint = find_endpoint("POST", path)
        head, *tail = path.rpartition(endpoint.dialect.path) if endpoint else ("", path)
        if upstream:
            version = "/v1" if head else ""
            return upstream, join(upstream, f"{version}{''.join(tail)}{query}")
        url = origin + path + query
        for name, address in _VENDORS.items():
            if url.startswith(f"{address}/"):
                return self.vendor(name), join(self.vendor(name), url.removeprefix(address))
        return origin + head, url

    def explain(self) -> str:
        prefixes = ", ".join(f"/{name}/" for name in self._named)
        return (
            "fanfold doesn't know where to send this request. Start the path with one of "
            f"{prefixes} or run `fanfold serve` with --upstream URL."
        )


def join(base: str, target: str) -> str:
    """Appends a path and query to a base URL, which may be given with or without its /v1."""
    address, _, query = base.partition("?")
    address = address.rstrip("/")
    if target.startswith(("/v1/", "/api/")):  # the latter is Ollama's own
        address = address.removesuffix("/v1")
    elif target.startswith("/v1beta/"):
        address = address.removesuffix("/v1beta")
    return address + target + (("&" if "?" in target else "?") + query if query else "")


def foreign_host(headers: Mapping[str, str], hosts: frozenset[str]) -> str | None:
    """The name in the request's Host or Origin that is not among `hosts`, if any.

    A web page may have sent such a request, directly or by DNS rebinding.
    """
    origin = headers.get("origin")
    for address in (f"//{headers.get('host', '')}", *([] if origin is None else [origin])):
        try:
            name = urlsplit(address).hostname
        except ValueError:
            name = None
        if name not in hosts:
            return (name or address.lstrip("/"))[:255]
    return None
