"""The services that change a call's price, as a request asks for them and a reply reports them."""

from collections.abc import Mapping
from typing import Any

_PRICED = {
    "speed": ("fast",),
    "service_tier": ("fast", "priority", "ultrafast", "flex"),
    "inference_geo": ("us",),
}


def read_services(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """From a request's fields, or from a reply's usage."""
    found = (fields[name] for name, priced in _PRICED.items() if fields.get(name) in priced)
    return tuple(dict.fromkeys(found))


def with_tier(usage: Mapping[str, Any], tier: Any) -> dict[str, Any]:
    """OpenAI reports the service tier beside the usage, not in it."""
    return {**usage, "service_tier": tier} if tier else dict(usage)
