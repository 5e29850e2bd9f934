"""Prices newer than the bundled ones, read from OpenRouter's model list into the home folder."""

import math
import os
import sys
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from fanfold.errors import FanfoldError, InputError
from fanfold.models.names import canonical
from fanfold.models.table import Rates, make_rates
from fanfold.settings import Settings, home, make_home, replace_file, without_secrets

STALE_AFTER = 7 * 86_400
_RETRY_AFTER = 3_600
_TIMEOUT = 20.0
_MAX_LIST_BYTES = 32_000_000
_KINDS = ("prompt", "completion", "input_cache_read", "input_cache_write", "input_cache_write_1h")


class RefreshError(FanfoldError):
    """The list couldn't be fetched or read. The old prices stay."""


class PriceList(msgspec.Struct, frozen=True):
    fetched: float
    url: str
    count: int
    models: dict[str, tuple[Rates, ...]]  # by the list's own id, and by canonical name

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.fetched)


def cache_path() -> Path:
    return home() / "prices.json"


def load() -> PriceList | None:
    """The list as last refreshed, by any process. None if there is none, or it is damaged."""
    path = cache_path()
    try:
        status = path.stat()
        return _read(path, status.st_mtime_ns, status.st_ino)
    except OSError:
        return None


def refresh(settings: Settings) -> PriceList:
    """Fetch the list now and keep it."""
    if settings.offline:
        raise InputError(
            f"offline is set ({settings.source('offline')}), so prices stay as they are"
        )
    url = without_secrets(settings.prices.url)
    try:
        listed = _parse(_download(settings.prices.url))
    except ValueError as error:
        raise RefreshError(f"can't read prices from {url}: {error}; the old ones stay") from error
    by_name = {canonical(id): tiers for id, tiers in sorted(listed.items(), key=_plainest_last)}
    prices = PriceList(time.time(), url, len(listed), by_name | listed)
    make_home()
    replace_file(cache_path(), msgspec.json.encode(prices))
    return prices


def refresh_in_background(settings: Settings, paid_models: Iterable[str]) -> bool:
    """Start a refresh if the prices are a week old and paid models are in use.

    It runs as a process of its own, so a short command neither waits for it nor cuts it off.
    """
    if settings.offline or not settings.cost_tracking or not any(paid_models):
        return False
    import subprocess

    try:
        if not _claim_turn(settings):
            return False
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env={**os.environ, "FANFOLD_PRICES_URL": settings.prices.url, "FANFOLD_OFFLINE": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, InputError):
        return False
    return True


def _claim_turn(settings: Settings) -> bool:
    """Whether to try now. A stamp's time holds the next try back, also after a failed one."""
    prices = load()
    if prices and prices.age < STALE_AFTER:
        return False
    stamp, now = make_home() / "prices.next", time.time()
    if stamp.exists() and now < stamp.stat().st_mtime:
        return False
    # The bundled prices serve for the first week, unless the user has named a list.
    due = bool(prices) or stamp.exists() or settings.chosen("prices.url")
    stamp.touch(0o600)
    os.utime(stamp, (now, now + (_RETRY_AFTER if due else STALE_AFTER)))
    return due


@lru_cache(maxsize=1)
def _read(path: Path, *version: int) -> PriceList | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=PriceList)
    except ValueError:
        return None


def _download(url: str) -> bytes:
    import httpx2

    body, deadline = bytearray(), time.monotonic() + 3 * _TIMEOUT
    try:
        with httpx2.stream("GET", url, timeout=_TIMEOUT, follow_redirects=True) as response:
            if not response.is_success:
                raise ValueError(f"it answered {response.status_code}")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _MAX_LIST_BYTES or time.monotonic() > deadline:
                    raise ValueError("the list is too long")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ValueError(str(error) or type(error).__name__) from error
    return bytes(body)


class _Reply(msgspec.Struct):
    data: list[Any]


def _parse(body: bytes) -> dict[str, tuple[Rates, ...]]:
    try:
        entries = msgspec.json.decode(body, type=_Reply).data
    except (ValueError, RecursionError):
        raise ValueError("it is not a list of models") from None
    listed = {}
    for entry in entries:
        try:
            listed[entry["id"].lower()] = _tiers(entry["pricing"])
        except (LookupError, TypeError, ValueError, AttributeError):
            continue  # routers, for one, have no price of their own
    if not listed:
        raise ValueError("it lists no prices")
    return listed


def _tiers(pricing: dict[str, Any]) -> tuple[Rates, ...]:
    tiers = [_rates(0, pricing)]
    for override in pricing.get("overrides") or ():
        timed = any(condition.startswith("utc") for condition in override)
        if not timed and (above := override.get("min_prompt_tokens")):
            tiers.append(_rates(int(above), pricing | override))
    return tuple(sorted(tiers, key=lambda rates: rates.above))


def _rates(above: int, pricing: dict[str, Any]) -> Rates:
    rates = {kind: float(pricing[kind]) * 1e6 for kind in _KINDS if pricing.get(kind) is not None}
    if not all(0 <= rate < math.inf for rate in rates.values()):
        raise ValueError("not a price")
    return make_rates(above, rates["prompt"], rates["completion"], *map(rates.get, _KINDS[2:]))


def _plainest_last(entry: tuple[str, object]) -> int:
    """Variants such as `:thinking` share a canonical name; the plain model's prices win it."""
    return -len(entry[0])


if __name__ == "__main__":
    from fanfold.settings import load_settings

    refresh(load_settings())
