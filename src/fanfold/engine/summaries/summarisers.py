"""Who writes a conversation's narrative, and with whose key."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from fanfold.dialects import (
    DEFAULT_DIALECT,
    DIALECTS,
    Dialect,
    dialect_of_provider,
    dialect_of_url,
    find_endpoint,
)
from fanfold.engine.snapshot import Snapshot
from fanfold.models.local import LocalServers
from fanfold.models.traits import without_tools
from fanfold.settings import PROVIDERS, Settings
from fanfold.settings.providers import (
    address_of,
    find_key,
    maker_of,
    provider_at,
    same_server,
)

Function = Callable[[str], str]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# These describe one request, and would mislead on another.
_OF_ONE_REQUEST = re.compile(
    r"content-|accept|host$|.*idempotency|.*request-id|x-stainless-(?:retry|timeout)|x-codex-turn"
)


@dataclass(frozen=True, repr=False)
class Summariser:
    """A library user's function, or a model behind a URL."""

    function: Function | None = None
    model: str = ""
    dialect: Dialect = DEFAULT_DIALECT
    base: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    # An SDK's own way to send to `url`, in place of `headers`.
    post: Callable[[bytes, Mapping[str, str], float], tuple[int, bytes]] | None = None
    beside: bool = False  # at the conversation's own endpoint, which has seen all of it
    continues: bool = False  # and its own model too, so the view can be sent as it is
    unset: str = ""  # the key variable, if it is named but empty

    @property
    def direct(self) -> bool:
        return urlsplit(self.url).hostname in _LOOPBACK


def is_possible(snapshot: Snapshot, function: Function | None) -> bool:
    """Whether there may be a summariser. Most requests end without needing to find it."""
    summary, upstream = snapshot.settings.summary, snapshot.upstream
    configured = function or summary.url or summary.model or summary.key_variable
    reachable = (upstream.url or upstream.post) and not upstream.subscription
    return summary.enabled and bool(configured or reachable)


def find_summariser(
    snapshot: Snapshot, function: Function | None, servers: LocalServers, by_hand: bool = False
) -> Summariser | None:
    """The one to ask, if any. `by_hand` lets a provider's key come from the environment."""
    settings, upstream = snapshot.settings, snapshot.upstream
    summary = settings.summary
    if not is_possible(snapshot, function) and not (by_hand and summary.enabled):
        return None
    if function:
        return Summariser(function)
    model = summary.model or without_tools(snapshot.request.model)
    if model is None:
        return None
    if (upstream.url or upstream.post) and not (summary.key_variable or upstream.subscription):
        here = not summary.url or same_server(summary.url, upstream.base)
        if here and summary.dialect in (None, snapshot.request.dialect.name):
            return _beside(snapshot, model)
    base = summary.url or upstream.base or snapshot.model.upstream or _home_of(snapshot)
    if not base or "***" in base or (settings.offline and not _allowed_offline(settings, base)):
        return None
    key = find_key(base, model, summary.key_variable).value
    configured = key or summary.url or summary.key_variable
    if not model or not (configured or servers.look(base, snapshot.request.model, {})):
        return None
    usual = dialect_of_url(base) or dialect_of_provider(provider_at(base))
    dialect = DIALECTS.get(summary.dialect or "") or (
        usual if summary.url else snapshot.request.dialect
    )
    return Summariser(
        model=model,
        dialect=dialect,
        base=base,
        url=dialect.address(base, model),
        headers=dialect.auth_headers(key),
        unset="" if key else summary.key_variable or "",
    )


def _beside(snapshot: Snapshot, model: str) -> Summariser:
    upstream, request = snapshot.upstream, snapshot.request
    url = request.dialect.unstreamed(upstream.url)
    endpoint = find_endpoint("POST", urlsplit(url).path)
    if endpoint and endpoint.model and model != request.model:
        name = model.removeprefix("models/")
        url = re.sub(rf"/{re.escape(endpoint.model)}(?=[/:])", lambda _: f"/{name}", url)
    return Summariser(
        model=model,
        dialect=request.dialect,
        base=upstream.base,
        url=url,
        headers={k: v for k, v in upstream.headers.items() if not _OF_ONE_REQUEST.match(k)},
        post=upstream.post and partial(upstream.post, url),
        beside=True,
        continues=model == request.model,
    )


def _home_of(snapshot: Snapshot) -> str:
    """Where a conversation that fanfold never sent belongs, if the settings or its model say."""
    settings = snapshot.settings
    if named := settings.upstream or PROVIDERS.get(settings.provider or ""):
        return named
    model = settings.summary.model or snapshot.request.model
    maker = maker_of(model)  # a name with a slash may as well be a local model's
    return address_of(maker) if maker and maker != "openrouter" else ""


def _allowed_offline(settings: Settings, base: str) -> bool:
    configured = filter(None, [settings.upstream, *settings.upstreams.values()])
    return urlsplit(base).hostname in _LOOPBACK or any(same_server(base, url) for url in configured)
