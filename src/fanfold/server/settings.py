"""Checks the settings that decide who may use a server."""

from urllib.parse import urlsplit

from fanfold.errors import InputError
from fanfold.proxy.routing import LOOPBACK_HOSTS
from fanfold.settings import Settings

SHORTEST_TOKEN = 16


def check_token(token: str | None, name: str = "token") -> None:
    if token and not (len(token) >= SHORTEST_TOKEN and token.isascii()):
        raise InputError(
            f"the {name} must be at least {SHORTEST_TOKEN} ASCII characters: "
            "try `openssl rand -hex 24`"
        )


def allowed_hosts(settings: Settings) -> frozenset[str]:
    """The names that a request's Host and Origin may have."""
    names = settings.allowed_hosts
    if not names and settings.host not in LOOPBACK_HOSTS:
        raise InputError(
            f"listening on {settings.host} needs --allowed-hosts: the names that clients reach "
            "the server by, such as fanfold.example.com or localhost"
        )
    return LOOPBACK_HOSTS | set(map(_host_name, names))


def _host_name(given: str) -> str:
    """The host in a name that may have a scheme and a port."""
    try:
        name = urlsplit(given if "://" in given else f"//{given}").hostname
    except ValueError:
        name = None
    if not name or "*" in name:
        raise InputError(f"allowed_hosts must be whole host names or addresses, not {given!r}")
    return name
