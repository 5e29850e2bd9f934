"""The well-known providers: their addresses, their models, and where their keys may go."""

import os
import re
from dataclasses import dataclass, field

from fanfold.dialects import HOSTED_PROVIDERS

PROVIDERS = {name: provider.address for name, provider in HOSTED_PROVIDERS.items()}
PROVIDERS["ollama"] = "http://127.0.0.1:11434"


@dataclass(frozen=True)
class ProviderKey:
    """The API key for an address, and where it was looked for."""

    provider: str | None  # whose key may go there
    variable: str | None
    value: str = field(repr=False)  # empty if there is none


def same_server(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")


def maker_of(model: str) -> str | None:
    return next((p.name for p in HOSTED_PROVIDERS.values() if re.match(p.models, model)), None)


def variable_of(provider: str) -> str:
    """The usual name for the variable that holds the key of a provider or a named upstream."""
    return re.sub(r"\W", "_", provider).upper() + "_API_KEY"


def key_in(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def gateway_of(provider: str) -> str:
    """Where its base-URL variable points, if that is set."""
    return os.environ.get(f"{provider.upper()}_BASE_URL", "").strip().rstrip("/")


def address_of(provider: str) -> str:
    return gateway_of(provider) or PROVIDERS[provider]


def provider_at(base: str) -> str | None:
    """Whose own address this is."""
    return next((name for name in HOSTED_PROVIDERS if same_server(base, PROVIDERS[name])), None)


def find_key(base: str, model: str, variable: str | None) -> ProviderKey:
    """Finds the key for an address: in `variable` if one is named, else in its provider's own."""
    provider = _keyed_for(base, model)
    variable = variable or (provider and variable_of(provider))
    return ProviderKey(provider, variable, key_in(variable))


def _keyed_for(base: str, model: str) -> str | None:
    """Whose key may go there: only to its own address, or where its base-URL variable points.

    A gateway may stand for several. Then one that has a key wins, and among those the model's.
    """
    names = [
        n for n in HOSTED_PROVIDERS if provider_at(base) == n or same_server(base, address_of(n))
    ]
    maker = maker_of(model)
    return max(names, key=lambda n: (bool(key_in(variable_of(n))), n == maker), default=None)
