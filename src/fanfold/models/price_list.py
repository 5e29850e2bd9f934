"""Prices newer than the bundled ones, kept in the home folder and refreshed weekly."""

import os
import sys
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import msgspec

from fanfold.errors import FanfoldError, InputError
from fanfold.models.names import canonical
from fanfold.models.openrouter import fetch_prices
from fanfold.models.table import Rates
from fanfold.settings import Settings, home, make_home, replace_file, without_secrets

STALE_AFTER = 7 * 86_400
_RETRY_AFTER = 3_600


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
        listed = fetch_prices(settings.prices.url)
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


def _plainest_last(entry: tuple[str, object]) -> int:
    """Variants such as `:thinking` share a canonical name; the plain model's prices win it."""
    return -len(entry[0])


if __name__ == "__main__":
    from fanfold.settings import load_settings

    refresh(load_settings())
