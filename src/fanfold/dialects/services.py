"""Reads the service options that change a call's price, such as a priority tier."""

from collections.abc import Mapping
from typing import Any

_PRICED = {
    "speed": ("fast",),
    "service_tier": ("fast", "priority", "ultrafast", "flex"),
    "serviceTier": ("priority", "flex"),
    "inference_geo": ("us",),
}


def read_services(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the priced options in a request's fields, or in a reply's usage."""
    found = (fields[name] for name, priced in _PRICED.items() if fields.get(name) in priced)
    return tuple(dict.fromkeys(found))


def with_tier(usage: Mapping[str, Any], tier: Any) -> dict[str, Any]:
    """Adds the service tier to a usage, since OpenAI reports it beside that."""
    return {**usage, "service_tier": tier} if tier else dict(usage)
