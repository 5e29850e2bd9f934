"""A client's command line and environment, and helpers that point it at the proxy."""

import os
import re
import secrets
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from fanfold.dialects import Json
from fanfold.errors import InputError, why_unreadable
from fanfold.plugins.files import Hookup
from fanfold.proxy.routing import Router
from fanfold.settings import Settings, home, values
from fanfold.settings.reading import read_text
from fanfold.settings.schema import variable_for

# -P keeps the folder that the agent works in off the import path.
_FANFOLD = (sys.executable, "-P", "-m", "fanfold")
RECALL_COMMAND = (*_FANFOLD, "mcp")
_PLAIN_PATH = re.compile(r"(?:/[a-zA-Z0-9][a-zA-Z0-9._-]*)+")
_STRING_COMMENT_OR_COMMA = re.compile(
    r'("(?:[^"\\]++|\\.)*+"?|/\*(?:[^*]++|\*(?!/))*+\Z)|//.*|/\*(?s:.*?)\*/|,(?=\s*+[\]}])'
)


@dataclass
class Launch:
    """A client that is about to start. Its `configure` function changes this in place."""

    program: str
    arguments: list[str]
    settings: Settings
    router: Router
    proxy: str  # its URL
    scratch: Path  # a private folder that lasts as long as the client
    upstream: str | None = None  # given by flag, in place of those that the client would use
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    resume: str = ""  # the arguments that make the client go on with its last conversation
    notes: list[str] = field(default_factory=list)  # to tell the user before the client starts
    warning: str = ""  # a loss that the user has to agree to
    proxied: bool = True  # if not, a plug-in supplies folds when the client compacts
    flags: dict[str, str] = field(default_factory=dict)  # fanfold's own, by setting
    # The base URLs that `fanfold on` wrote into settings files, and what stood there before.
    originals: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if any(name.lower() in ("http_proxy", "all_proxy") for name in self.environment):
            exempt = self.environment.get("no_proxy") or self.environment.get("NO_PROXY")
            if exempt != "*":
                both = ",".join(filter(None, (exempt, "127.0.0.1")))
                self.environment |= {"no_proxy": both, "NO_PROXY": both}

    def proxied_url(
        self, own: Any, vendor: str = "", suffix: str = "", recognisable: bool = False
    ) -> str:
        """The base URL to give the client in place of its `own` or, with none, the vendor's.

        The client expects the vendor's to end in `suffix`. A `recognisable` one repeats the real
        host and path, for a client that tells its provider by a part of the URL.
        """
        if own and not self.upstream:
            base = self.checked_url(own)
            suffix = "/v1" if base.endswith("/v1") else ""
        else:
            base = self.upstream or self.router.vendor(vendor)
        address = urlsplit(base)
        place = f"/{address.hostname}{address.path.rstrip('/').removesuffix('/v1')}"
        # Clients would spell other characters in their own ways.
        alias = place + suffix if recognisable and _PLAIN_PATH.fullmatch(place) else None
        return self.proxy + self.router.add(base, suffix, alias)

    def restored(self, settings: Json, depth: int = 3) -> Json:
        """A client's settings with the base URLs that they had before `fanfold on`."""

        def original(value: Any) -> Any:
            if isinstance(value, dict) and depth:
                return self.restored(value, depth - 1)
            return self.originals.get(value, value) if isinstance(value, str) else value

        return {key: original(value) for key, value in settings.items()}

    def checked_url(self, url: Any) -> str:
        try:
            return values.url(url)
        except ValueError as error:
            raise InputError(f"a base URL that {self.name} would use is not {error}") from None

    def set_client_limit(self, tokens: float, model: str = "") -> None:
        """Records a size, if positive, at which the client's settings make it compact itself."""
        if tokens > 0:
            self.router.client_limits[model] = int(tokens)

    @property
    def name(self) -> str:
        return Path(self.program).name

    @property
    def recall_variables(self) -> dict[str, str]:
        """What the recall server needs to find this proxy's archive, from any folder."""
        found = {"FANFOLD_HOME": str(home()), "FANFOLD_RECALL_SCOPE": self.settings.recall.scope}
        if database := self.settings.database:
            is_url = "://" in database
            found["FANFOLD_DATABASE"] = (
                database if is_url else os.path.abspath(os.path.expanduser(database))
            )
        return found

    @cached_property
    def hookup(self) -> Hookup:
        """How a plug-in of this run reaches fanfold."""
        relay = self.router.relay(f"relay-{secrets.token_hex(16)}", self.upstream)
        flags = {variable_for(name): value for name, value in self.flags.items()}
        return Hookup(_FANFOLD, self.proxy, self.proxy + relay, flags | self.recall_variables)

    @property
    def recall_server(self) -> Json:
        """The recall server's entry, in the usual `mcpServers` form."""
        return {
            "command": RECALL_COMMAND[0],
            "args": RECALL_COMMAND[1:],
            "env": self.recall_variables,
        }

    def option(self, *names: str, take: bool = False) -> list[str]:
        """The values that the user gave an option. With `take`, it leaves the command line."""
        found, rest, words = [], [], iter(self.arguments)
        for word in words:
            name, joined, value = word.partition("=")
            if word[:2] in names and len(word) > 2 and name not in names:  # as in -pwork
                name, joined, value = word[:2], "=", word[2:]
            if word == "--":
                rest += [word, *words]
            elif name in names:
                found.append(value if joined else next(words, ""))
            else:
                rest.append(word)
        if take:
            self.arguments = rest
        return found

    def write(self, name: str, content: bytes) -> str:
        """Writes a private file and returns its path.

        Settings hold keys, and every user can read a command line.
        """
        (path := self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return str(path)

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.environment.get(variable) or default).expanduser()


def read_json(path: Path) -> Json:
    """A client's settings file, empty if there is none."""
    return parse_json(read_text(path), str(path)) if path.is_file() else {}


def parse_json(text: str, source: str) -> Json:
    """Parses a JSON object as clients do, allowing comments and trailing commas."""
    try:
        return msgspec.json.decode(strip_jsonc(text).strip() or "{}", type=Json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{source} is not a JSON object: {why_unreadable(error)}") from error


def strip_jsonc(text: str) -> str:
    """The text without comments and trailing commas. Its lines keep their numbers."""
    for _ in range(2):  # a comment may stand between a comma and its bracket
        text = _STRING_COMMENT_OR_COMMA.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text)
    return text


def number(value: Any) -> float:
    """A size or a share from a client's settings, such as 200000 or "200k". 0 if it is none."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)([km]?)", str(value).strip().lower())
    return float(match[1]) * {"k": 1e3, "m": 1e6}.get(match[2], 1) if match else 0


def table(source: Json, key: str) -> Json:
    """The table under a key, made if it is missing."""
    if not isinstance(source.get(key), dict):
        source[key] = {}
    found: Json = source[key]
    return found
