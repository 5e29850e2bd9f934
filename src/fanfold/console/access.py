"""Authenticates the console's viewers, and rejects requests from other sites."""

import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from aiohttp import web

from fanfold.proxy.routing import foreign_host
from fanfold.settings import home, make_home, replace_file
from fanfold.upstream import LOCAL_OWNER

ROOT = "/fanfold"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_KEY_FILE = "console.key"
_SIGNED_IN_FOR = 30 * 86_400
_LINK_LASTS = 600


@dataclass(frozen=True)
class Viewer:
    """The signed-in person, and what they may do."""

    owner: str  # whose conversations the pages show
    may_configure: bool = False  # see and change the server's settings
    may_use_tools: bool = False  # chat with tools that run on the server
    name: str = ""  # shown in the header, if there is one


# None means that nobody is signed in. It may also raise an HTTP redirect or error of its own.
Authenticate = Callable[[web.Request], Awaitable[Viewer | None]]


class LinkAccess:
    """Authenticates one person by a link whose token is exchanged for a cookie.

    The token ends with the process, so an old log gives nothing away. The cookie comes from a key
    in the home folder, so an open page outlives a restart. With a `token` that is given, the
    cookie lasts only while that stays the same.
    """

    def __init__(self, token: str | None = None) -> None:
        self._token = token or secrets.token_urlsafe(24)
        self._salt = token or ""

    def link(self, url: str) -> str:
        return f"{url}{ROOT}/?open={self._token}"

    async def __call__(self, request: web.Request) -> Viewer | None:
        name = f"fanfold-{request.url.port}"  # browsers share a host's cookies among its ports
        token = request.query.get("open", "")
        signed = not self._salt and _is_signed(request.path, token)
        if signed or _same(token, self._token):
            onward = web.HTTPSeeOther(request.path if signed else f"{ROOT}/")
            value = _cookie(_read_key() or _make_key(), name + self._salt)
            onward.set_cookie(
                name, value, path=f"{ROOT}/", max_age=_SIGNED_IN_FOR, httponly=True, samesite="Lax"
            )
            raise onward
        given = request.cookies.get(name, "")
        if (key := _read_key()) and _same(given, _cookie(key, name + self._salt)):
            return Viewer(LOCAL_OWNER, may_configure=True, may_use_tools=True)
        return None


def signed_link(url: str, page: str) -> str:
    """A link that opens a page for a few minutes. Only the home folder's owner can make one."""
    token = _signature(_read_key() or _make_key(), ROOT + page, str(int(time.time()) + _LINK_LASTS))
    return f"{url}{ROOT}{page}?open={token}"


def is_forged(request: web.Request, hosts: frozenset[str]) -> bool:
    """Whether the request may be cross-site. Another port counts as another site."""
    if foreign_host(request.headers, hosts) is not None:
        return True
    if (origin := request.headers.get("origin")) is None:
        return request.method not in ("GET", "HEAD")
    return urlsplit(origin).netloc != request.host


def _signature(key: bytes, path: str, until: str) -> str:
    return f"{until}.{_cookie(key, f'link {path} {until}')[:32]}"


def _is_signed(path: str, token: str) -> bool:
    until, key = token.partition(".")[0], token and _read_key()
    return bool(key and _same(token, _signature(key, path, until)) and time.time() < int(until))


def _same(given: str, wanted: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, wanted)


def _cookie(key: bytes, name: str) -> str:
    return hmac.new(key, name.encode(), "sha256").hexdigest()


def _read_key() -> bytes:
    try:
        return (home() / _KEY_FILE).read_bytes()
    except OSError:
        return b""


def _make_key() -> bytes:
    replace_file(make_home() / _KEY_FILE, secrets.token_hex(32).encode())
    return _read_key()
