"""One client's plan: the changes to its files, and the routes that the service needs for it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from fanfold.errors import InputError
from fanfold.plugins.files import Hookup
from fanfold.proxy.clients import Launch
from fanfold.proxy.routing import LOOPBACK_HOSTS, Router
from fanfold.settings import Settings
from fanfold.settings.providers import same_server
from fanfold.setup.changes import Change
from fanfold.setup.keys import custom_keys
from fanfold.setup.launcher import launcher_path
from fanfold.setup.record import (
    ROUTED_NAME,
    ROUTED_URL,
    ClientRecord,
    KeyCheck,
    RecordedRoute,
    SetupRecord,
)

_FANFOLDS_PATH = re.compile(rf"/(?:{ROUTED_NAME.pattern}|upstream-\d+\b)")


class RecordingRouter(Router):
    """Writes routes into a client's record, for the service to serve later."""

    def __init__(
        self, settings: Settings, record: SetupRecord, client: str, into: ClientRecord
    ) -> None:
        super().__init__(settings.upstreams, None)
        self._record, self._client, self._into = record, client, into
        self.client_limits = into.limits

    def add(
        self,
        base: str,
        suffix: str = "",
        alias: str | None = None,
        for_logins: str | None = None,
        name: str | None = None,
    ) -> str:
        address = urlsplit(base)
        if address.hostname in LOOPBACK_HOSTS and (
            address.port == self._record.port or _FANFOLDS_PATH.match(address.path)
        ):
            raise InputError(
                f"its base URL is already that of a fanfold, on port {address.port}: take that "
                "out of its settings or this shell, or leave `fanfold run` first"
            )
        name = self._record.route_name(self._client, base, suffix, alias, for_logins)
        self._into.routes[name] = RecordedRoute(base, suffix, alias, for_logins)
        return super().add(base, suffix, alias, for_logins, name)


@dataclass
class ClientPlan:
    """A client's `plan` function fills this in. It reads files, and writes none."""

    name: str
    launch: Launch  # a plain start of the client, by which the launchers find its upstream
    record: SetupRecord
    recorded: ClientRecord
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why it would miss fanfold here, and the cure.
    bypasses: list[str] = field(default_factory=list)

    @property
    def recall_server(self) -> dict[str, Any]:
        return {"command": str(launcher_path()), "args": ["mcp"]}

    def hookup(self, relayed: bool = False) -> Hookup:
        """For its plug-in. A `relayed` one hands over requests that name their own destination."""
        if relayed:
            self.recorded.relay = self.record.route_name(self.name)
        relay = f"{self.record.url}/{self.recorded.relay}" if relayed else ""
        return Hookup((str(launcher_path()),), self.record.url, relay)

    def check_keys(
        self,
        url: str,
        vendors: list[str],
        keys: Iterable[object],
        *,
        headers: object = None,
        from_variable: bool = False,
        at_vendor: bool = False,
    ) -> None:
        """Limits a route to the `keys` now in use, and at the first vendor's, to keys of its form.

        A server named in a file, with no key in sight, gets any: the client was sending it any.
        `headers` is its setting for custom headers, which may hold more keys.
        """
        match = ROUTED_URL.match(url)
        assert match
        route = self.recorded.routes[match[1]]
        known = [self.record.fingerprint(str(key).strip()) for key in keys if key]
        at_vendor |= same_server(route.base, self.launch.router.vendor(vendors[0]))
        if at_vendor or known or from_variable:
            beside = map(self.record.fingerprint, custom_keys(headers))
            route.keys = KeyCheck([*known, *beside], vendors if at_vendor else [])
        if from_variable and not (at_vendor or known):
            self.notes.append(
                f"no key for {urlsplit(route.base).hostname} is set in this shell, so the first "
                "request will be refused, and will say how to trust its key"
            )
