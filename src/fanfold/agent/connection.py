"""Chooses the agent's provider, dialect, key and model."""

from typing import Self

import msgspec

from fanfold.dialects import (
    DEFAULT_DIALECT,
    HOSTED_PROVIDERS,
    DialectName,
    dialect_of_provider,
    dialect_of_url,
)
from fanfold.errors import InputError
from fanfold.settings import Layer, Settings, override
from fanfold.settings.providers import (
    ProviderKey,
    address_of,
    find_key,
    gateway_of,
    key_in,
    maker_of,
    provider_at,
    same_server,
    variable_of,
)

HOW_TO_START = """\
there is no model to talk to. Do one of these:
  export ANTHROPIC_API_KEY=...     (or OPENAI_API_KEY, or OPENROUTER_API_KEY)
  fanfold chat --upstream ollama   (a local model, free: install Ollama, then `ollama pull qwen3`)
  fanfold chat --upstream URL      (llama.cpp, vLLM, LM Studio or any compatible server)"""


class Connection(msgspec.Struct, frozen=True):
    """The address, dialect, key and model that an agent calls."""

    base: str
    dialect: DialectName = DEFAULT_DIALECT.name
    key: str | None = None
    model: str = ""  # empty: the first that the server lists

    def __repr__(self) -> str:
        return f"Connection({self.dialect}, {self.model})"

    @classmethod
    def find(cls, settings: Settings, model: str = "", earlier: Self | None = None) -> Self:
        """Chooses a connection by the settings, else `earlier`, else the model and the keys set."""
        model = model or settings.model or settings.worker_model or settings.lead_model or ""
        base = settings.upstream or (settings.provider and address_of(settings.provider))
        if not base and earlier and not _needs_other_provider(earlier.base, model):
            base = earlier.base
            if settings.origin("key_variable").layer < Layer.GIVEN and not earlier.key:
                settings = override(settings, key_variable="")  # it was meant for someone else
        base = base or _address_by_keys(settings, model)
        named = dialect_of_url(base)
        base = base.removesuffix(named.path) if named else base
        key, own = find_key(base, model, settings.key_variable), provider_at(base)
        if earlier and same_server(base, earlier.base):
            usual, model = earlier.dialect, model or earlier.model
        else:
            usual = dialect_of_provider(key.provider, newest=bool(own)).name
        if own:
            model = model or HOSTED_PROVIDERS[own].default_model
        dialect = settings.dialect or (named.name if named else usual)
        return cls(base, dialect, _checked(key, settings, base), model)


def _needs_other_provider(base: str, model: str) -> bool:
    """Whether this is another provider's model than the one whose own address `base` is."""
    at = provider_at(base)
    return bool(at and maker_of(model) not in (None, at))


def _address_by_keys(settings: Settings, model: str) -> str:
    ready = [name for name in HOSTED_PROVIDERS if key_in(variable_of(name)) or gateway_of(name)]
    if not ready:
        raise InputError(HOW_TO_START)
    maker, gateways = maker_of(model), list(filter(gateway_of, ready))
    provider = maker if maker and (maker in ready or not gateways) else (gateways or ready)[0]
    if settings.offline and provider not in gateways:
        raise InputError(f"offline is set ({settings.source('offline')}), so name an upstream")
    return address_of(provider)


def _checked(key: ProviderKey, settings: Settings, base: str) -> str | None:
    """Returns the key to send. Raises `InputError` if it is malformed, or needed and missing."""
    if not key.value and (settings.key_variable or provider_at(base)):
        raise InputError(f"{key.variable} is not set, and {base} needs a key")
    if not (key.value.isascii() and key.value.isprintable()):
        raise InputError(f"{key.variable} holds a character that no key has")
    return key.value or None
