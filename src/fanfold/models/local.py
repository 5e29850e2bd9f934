"""Asks a model server on this machine or network for the window that it really runs with.

The questions carry the client's credentials and none of its other headers, and a hosted upstream is
never asked. The window is llama.cpp's `n_ctx`, vLLM's `max_model_len`, or the `context_length` of
the model that Ollama or LM Studio has loaded.
"""

import ipaddress
import threading
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec

from fanfold.models.fetching import read_body
from fanfold.models.listings import READERS, Listing, LocalServer, read_listing

_TIMEOUT = 2.0
_MAX_REPLY_BYTES = 4_000_000
_LOCAL_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net")
_CREDENTIALS = ("authorization", "x-api-key", "api-key")

# Seconds for which an answer stands.
_KNOWN_FOR = 60.0
_NOT_LOCAL_FOR = 3_600.0
_SILENT_FOR = 30.0


class _ServerState:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.path: str | None = None  # the route that answered last time
        self.listing: Listing | None = None
        self.fresh_until = -1.0
        self.silent_until = -1.0


class _NotReadyError(Exception):
    """The server is down or still starting, and said so at once."""


class _SilentError(Exception):
    """The server is too slow, or won't tell this caller."""


class LocalServers:
    """Recognises llama.cpp, Ollama, vLLM and LM Studio, and remembers what they said."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._upstreams: dict[str, _ServerState] = {}

    def look(self, upstream: str, model: str, headers: Mapping[str, str]) -> LocalServer | None:
        """The local server behind an upstream, if it is one. Blocks only when it has to ask."""
        root = _local_root(upstream)
        if root is None:
            return None
        known = self._upstreams.get(root) or self._upstreams.setdefault(root, _ServerState())
        if self._must_ask(known, model):
            with known.lock:
                if self._must_ask(known, model):
                    self._ask(root, known, headers)
        return known.listing.describe(model) if known.listing else None

    def is_known(self, upstream: str, model: str) -> bool:
        """Whether `look` would answer without asking."""
        if (root := _local_root(upstream)) is None:
            return True
        known = self._upstreams.get(root)
        return known is not None and not self._must_ask(known, model)

    def _must_ask(self, known: _ServerState, model: str) -> bool:
        now = self._clock()
        if now < known.silent_until:
            return False
        server = known.listing.describe(model) if known.listing else None
        return now >= known.fresh_until or bool(server and (server.assumed or not server.window))

    def _ask(self, root: str, known: _ServerState, headers: Mapping[str, str]) -> None:
        credentials = {name: text for name, text in headers.items() if name.lower() in _CREDENTIALS}
        try:
            known.path, listing = _identify(root, known.path, credentials)
        except _NotReadyError:
            return
        except _SilentError:
            known.silent_until = self._clock() + _SILENT_FOR
            return
        if listing and known.listing and listing.kind == known.listing.kind:
            # An idle model is unloaded, but comes back with the window that it had.
            windows = known.listing.windows | listing.windows
            listing = msgspec.structs.replace(listing, windows=windows)
        known.listing = listing
        known.fresh_until = self._clock() + (_KNOWN_FOR if listing else _NOT_LOCAL_FOR)


@lru_cache(maxsize=256)
def _local_root(upstream: str) -> str | None:
    """The server's address without `/v1`, or None if the host is out on the internet."""
    try:
        parts = urlsplit(upstream)
    except ValueError:
        return None
    host = parts.hostname or ""
    try:
        address = ipaddress.ip_address(host)
        local = not address.is_global and not address.is_link_local
    except ValueError:
        local = bool(host) and ("." not in host or host.endswith(_LOCAL_SUFFIXES))
    path = parts.path.rstrip("/").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}" if local else None


def _identify(
    root: str, first: str | None, credentials: dict[str, str]
) -> tuple[str | None, Listing | None]:
    import httpx2

    seen: list[Any] = []
    secure = root.startswith("https")  # loading the certificates takes longer than asking
    try:
        with httpx2.Client(
            headers=credentials, timeout=_TIMEOUT, trust_env=False, verify=secure
        ) as client:
            for path in sorted(READERS, key=lambda path: path != first):
                with client.stream("GET", root + path) as response:
                    if response.status_code == 503:
                        raise _NotReadyError
                    if response.status_code in (401, 403) and not seen:
                        raise _SilentError
                    document = _document(response)
                # A gateway that answers every path alike is none of these servers.
                if document not in seen and (listing := read_listing(path, document)):
                    return path, listing
                seen.append(document)
    except httpx2.ConnectError as error:
        raise _NotReadyError from error
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise _SilentError from error
    return None, None


def _document(response: Any) -> Any:
    try:
        return msgspec.json.decode(read_body(response, _MAX_REPLY_BYTES, _TIMEOUT))
    except (ValueError, RecursionError):
        return None
