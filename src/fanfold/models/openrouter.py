"""Prices as OpenRouter's list of models gives them."""

import math
from typing import Any

import msgspec

from fanfold.models.fetching import read_body
from fanfold.models.table import Rates, make_rates
from fanfold.settings.network import find_proxy

_TIMEOUT = 20.0
_MAX_LIST_BYTES = 32_000_000
_KINDS = ("prompt", "completion", "input_cache_read", "input_cache_write", "input_cache_write_1h")


class _Reply(msgspec.Struct):
    data: list[Any]


def fetch_prices(url: str) -> dict[str, tuple[Rates, ...]]:
    """By the list's own ids. Raises ValueError, with the cause."""
    import httpx2

    try:
        with (
            httpx2.Client(transport=httpx2.HTTPTransport(proxy=find_proxy(url))) as client,
            client.stream("GET", url, timeout=_TIMEOUT, follow_redirects=True) as response,
        ):
            return _parse(read_body(response, _MAX_LIST_BYTES, 3 * _TIMEOUT))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ValueError(str(error) or type(error).__name__) from error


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
