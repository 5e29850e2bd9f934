"""What `fanfold on` recorded for the service: its port, and where each client's requests go."""

import hmac
import re
import secrets
from pathlib import Path

import msgspec

from fanfold.errors import InputError
from fanfold.settings import home, without_secrets
from fanfold.setup.files import read_file, write_file

HOST = "127.0.0.1"
ROUTED_NAME = re.compile(r"on-[0-9a-f]{24}\b")
ROUTED_URL = re.compile(rf"http://127\.0\.0\.1:\d+/({ROUTED_NAME.pattern})")
ANY_KEY = "any"


class KeyCheck(msgspec.Struct):
    """The keys that are known to be meant for an upstream."""

    fingerprints: list[str]
    vendors: list[str]  # whose keys are, by their form


class RecordedRoute(msgspec.Struct):
    """The arguments of `Router.add`, and the keys that may pass. With no check, any may."""

    base: str
    suffix: str = ""
    alias: str | None = None
    for_logins: str | None = None
    keys: KeyCheck | None = None


class ClientRecord(msgspec.Struct):
    routes: dict[str, RecordedRoute] = {}  # earlier ones stay, for sessions that are running
    relay: str = ""  # the name of the route on which its plug-in names the destination
    limits: dict[str, int] = {}
    gave_up_managed: bool = False
    login_file: str = ""  # where a later login to an organisation would show, while that matters
    proxy: bool = True  # whether the user wants its requests to pass through

    @property
    def destinations(self) -> str:
        """Where its requests go, in words."""
        if not (self.routes or self.relay):
            return "its requests go direct, and a plug-in folds when it would compact"
        bases = [base for r in self.routes.values() for base in (r.base, r.for_logins) if base]
        places = ", ".join(dict.fromkeys(map(without_secrets, bases)))
        return f"requests go on to {places or 'wherever it sends them'}"


class SetupRecord(msgspec.Struct):
    port: int
    manager: str  # empty if the user runs `fanfold serve`
    secret: str = msgspec.field(default_factory=lambda: secrets.token_hex(32))
    clients: dict[str, ClientRecord] = {}

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def cure(self) -> str:
        """What to do if nothing listens."""
        return "run `fanfold on`" if self.manager else f"run `fanfold serve --port {self.port}`"

    def route_name(self, *parts: object) -> str:
        """Unguessable, and never the same for two upstreams: a stale URL can't misdirect a key."""
        return "on-" + self._sign("route", parts)[:24]

    def fingerprint(self, key: str) -> str:
        return self._sign("key", key)[:12]

    def proof(self, challenge: str) -> str:
        """What only this user's service can answer."""
        return self._sign("proof", (self.port, challenge))

    def save(self) -> None:
        write_file(record_path(), msgspec.json.encode(self).decode())

    def _sign(self, purpose: str, value: object) -> str:
        return hmac.new(
            self.secret.encode(), ascii((purpose, value)).encode(), "sha256"
        ).hexdigest()


def state_folder() -> Path:
    return home() / "on"


def record_path() -> Path:
    return state_folder() / "record.json"


def last_request_path(client: str) -> Path:
    """Touched at each request. It holds the refusal, if the request met one."""
    return state_folder() / f"{client}.last"


def load_record() -> SetupRecord | None:
    """None while fanfold is off."""
    if (text := read_file(record_path())) is None:
        return None
    try:
        return msgspec.json.decode(text, type=SetupRecord)
    except msgspec.DecodeError as error:
        raise InputError(f"{record_path()} is damaged: run `fanfold off`, then `on`") from error
